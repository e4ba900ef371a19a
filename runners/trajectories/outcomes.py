"""The outcome of a run: rewards, test reports and patches, in the log or in files beside it."""

import codecs
import os
import stat
from functools import lru_cache
from pathlib import Path

from ledger import InputError
from ledger.runners.trajectories.documents import parse
from ledger.runners.trajectories.fields import at, mapping, text
from ledger.stages.agent.trajectory import Ending, Trajectory
from ledger.stages.inputs.text import decode, read_bytes
from ledger.strictjson import Json

# What harnesses write beside their logs. Such a file is still read if it holds a log.
_SIDECARS = {
    *("reward.json", "rewards.json", "result.json", "results.json", "report.json", "ctrf.json"),
    *("base_state.json", "config.json", "lock.json", "metadata.json", "meta.json", "preds.json"),
    *("manifest.json", "logs.json", "eval-set.json", "sessions-index.json", "all_preds.jsonl"),
}
_LIMITS = "limit", "max", "budget", "cost", "context", "timeout", "exceeded", "stuck"


def is_sidecar(name: str) -> bool:
    return name in _SIDECARS or name.endswith((".report.json", ".meta.json", ".pred"))


def passed(reward: Json) -> bool | None:
    """Say whether a reward is full. Of several, the one called `reward` counts, or else all."""
    if isinstance(reward, dict):
        parts = [reward["reward"]] if "reward" in reward else list(reward.values())
        numbers = [part for part in parts if isinstance(part, int | float)]
        return min(numbers) >= 1 if numbers else None
    return reward >= 1 if isinstance(reward, int | float) else None


def recorded(row: Json) -> bool | None:
    """Return the outcome that a row of results holds beside its transcript."""
    reports = row, at(row, "report"), at(row, "test_result", "report"), at(row, "info")
    for report in reports:
        if isinstance(resolved := at(report, "resolved"), bool):
            return resolved
    return passed(at(row, "reward"))


def stopped(cause: str) -> Ending:
    """Return the ending of a run that its harness stopped with this cause."""
    cause = cause.partition("\n")[0].lower().replace("ratelimit", "").replace("rate limit", "")
    return "limit" if any(word in cause for word in _LIMITS) else "error"


def patched(patch: Json) -> list[str] | None:
    """Return the files that a git patch names, or None if it is no such patch."""
    files: dict[str, None] = {}
    for section in f"\n{text(patch)}".split("\ndiff --git ")[1:]:
        header = section.partition("\n")[0].rstrip("\r")
        middle = len(header) // 2
        old, new = header[:middle], header[middle + 1 :]
        if old.lstrip('"')[1:] != new.lstrip('"')[1:]:  # renamed
            middle = max(header.rfind(" b/"), header.rfind(' "b/'))
            old, new = header[:middle], header[middle + 1 :]
        files |= dict.fromkeys(_unquoted(name).partition("/")[2] for name in (old, new))
    return [name for name in files if name] or None


def add_sidecars(run: Trajectory, path: str, instance: str, *, alone: bool) -> None:
    """Give a run the outcome that files beside its log record.

    `alone` means that the log holds no other run, so an outcome that names no run is this one's.
    """
    folder, name = os.path.split(os.path.abspath(path))
    if alone:
        above, found, _ = f"{folder}{os.sep}".rpartition(f"{os.sep}agent{os.sep}")
        _add_trial(run, above if found else folder.rpartition(os.sep)[0])
    if run.solved is not None:
        return
    stem = name.removesuffix(".jsonl").removesuffix(".json").removesuffix(".traj")
    for report_name in f"{stem}.report.json", "report.json":
        if (report := _load(run, f"{folder}/{report_name}")) is None:
            continue
        run.solved = _reported(report, instance or stem)
        if run.solved is None and alone and (report_name != "report.json" or _is_only(path)):
            run.solved = recorded(report)
        if run.solved is not None:
            return


def _add_trial(run: Trajectory, trial: str) -> None:
    """Add the outcome of a Harbor trial, which lies beside its folder of logs, `agent`."""
    result = _load(run, f"{trial}/result.json")
    for name in "reward.txt", "reward.json":
        if run.solved is None:
            run.solved = passed(_load(run, f"{trial}/verifier/{name}"))
    if run.solved is None:
        run.solved = passed(at(result, "verifier_result", "rewards"))
    cause = text(at(result, "exception_info", "exception_type"))
    if cause and not cause.startswith(("Verifier", "Reward")):
        run.ending = stopped(cause)


def _reported(report: Json, instance: str) -> bool | None:
    """Say whether SWE-bench's report, on one instance or on many, has this one resolved."""
    for key, solved in ("resolved", True), ("unresolved", False):
        listed = at(report, f"{key}_ids") or at(report, key)
        if isinstance(listed, list) and instance in listed:
            return solved
    return recorded(mapping(report).get(instance))


def _is_only(path: str) -> bool:
    log = Path(path)
    others = (other.name for other in log.parent.iterdir() if other.suffix == log.suffix)
    return all(name == log.name or is_sidecar(name) for name in others)


def _load(run: Trajectory, path: str) -> Json:
    try:
        status = os.stat(path)  # pathlib would cost more than reading a small log
    except OSError:
        return None
    try:
        regular = stat.S_ISREG(status.st_mode)
        return _parsed(path, status.st_mtime_ns, status.st_size) if regular else None
    except InputError as error:
        warning = f"{Path(path).name} was not used: {error}"
        run.warnings.append(warning.encode(errors="replace").decode())
        return None


@lru_cache(maxsize=4)  # one report can serve thousands of runs
def _parsed(path: str, _modified: int, _size: int) -> Json:
    return parse(decode("it", read_bytes(Path(path), "it")).encode())


def _unquoted(name: str) -> str:
    """Return a file's name without the C-style quoting that git gives to unusual ones."""
    if not name.startswith('"'):
        return name
    try:
        octets = codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1")
    except (UnicodeError, DeprecationWarning):
        return name[1:-1]
    return octets.decode(errors="replace")
