"""A repair trial: one task, in the role that the design names."""

from dataclasses import replace
from functools import partial

from stages.effects import Lab
from stages.frozen import Frozen, Trial
from stages.records import Metrics
from stages.repair.auditing import audit
from stages.repair.bench import Bench, settings_of
from stages.repair.gates import INPUT_SETS, Gate, whole_space
from stages.repair.repairers import FAULTY, REPAIRERS, outcome
from stages.repair.repairing import Attempt
from stages.repair.writing import write_inputs


def gate_of(trial: Trial) -> Gate:
    levels = trial.condition
    return Gate(str(levels.get("gate", "T")), str(levels.get("check", "assertions")))


def run(frozen: Frozen, trial: Trial, lab: Lab) -> Metrics:
    bench, gate = Bench(frozen, trial.item, lab, trial.repeat), gate_of(trial)
    if part := INPUT_SETS[gate.inputs].written:
        valid = write_inputs(bench, trial, part.author).valid[: part.first]
        groups = [bench.adopt(input) for input, binding in valid if binding or not part.guarded]
        gate = replace(gate, written=tuple(groups))
    match settings_of(frozen).role:
        case "audit":
            return audit(bench, trial)
        case "probe":
            return Attempt(bench, trial, gate, probing=True).probe()
        case "repair":
            return Attempt(bench, trial, gate).run()
    if "repairer" in trial.condition:
        return _scripted(bench, gate, str(trial.condition["repairer"]), frozen.seed(trial))
    added: Metrics = {"inputs_added": len(gate.groups) - 1} if part else {}
    return whole_space(bench.task, gate, bench.verdict) | added


def _scripted(bench: Bench, gate: Gate, name: str, seed: int) -> Metrics:
    task, fault = bench.task, name == FAULTY
    choice = REPAIRERS[name](task, lambda procedure: gate.releases(procedure, bench.verdict), seed)
    verdicts, chosen = partial(bench.verdict, fault=fault), choice.procedure
    caught = None
    if fault and chosen is not None:
        caught = not verdicts(chosen, "hidden").passes(frozenset({"files"}))
    return outcome(task, gate, chosen, verdicts) | {"probes": choice.probes, "caught": caught}
