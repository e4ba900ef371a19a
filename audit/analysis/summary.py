"""An analysis as tables and sentences, which the terminal and the reports both show."""

from ledger.audit.analysis.exploration import Contrast
from ledger.audit.analysis.provenance import of_condition
from ledger.audit.analysis.script_summary import script_sections
from ledger.audit.analysis.stage import Analysis
from ledger.audit.tables import Row, Section, Table, count, interval, number
from ledger.audit.verdicts.results import HypothesisCaveat, HypothesisResult
from ledger.stages.design.schema import describe

_USUAL = ("stop", "tool_calls")


def sections(analysis: Analysis, *, detail: bool = False) -> list[Table | Section]:
    """Return what the terminal and a notebook show of an analysis, in order."""
    tables = [accounting_table(analysis), models_table(analysis), *analysis.tables]
    shown: list[Table | Section] = [table for table in tables if detail or not table.detail]
    for table, results in (
        (decisions_table(analysis.hypotheses), analysis.hypotheses),
        (exploratory_table(analysis.exploratory), analysis.exploratory),
    ):
        shown += [table, *(Section(headline(result), explanation(result)) for result in results)]
    shown += [
        *script_sections(analysis.script),
        Section("Changes after the freeze", departures(analysis)),
        Section("Keep in mind", stage_caveats(analysis)),
    ]
    return [part for part in shown if (part.rows if isinstance(part, Table) else part.lines)]


def stage_caveats(analysis: Analysis) -> list[str]:
    """Return the caveats of the whole stage. A hypothesis's own are in its `explanation`."""
    return [c.message for c in analysis.caveat_details if not isinstance(c, HypothesisCaveat)]


def accounting_table(analysis: Analysis) -> Table:
    total = analysis.trials
    accounts = [(account.condition, account) for account in analysis.conditions]
    rows: list[Row] = []
    for condition, a in [*accounts, *([({}, total)] if len(accounts) > 1 else [])]:
        counts = (
            a.planned,
            a.completed,
            a.failed,
            a.missing,
            *[a.not_needed] * bool(total.not_needed),
        )
        rows.append(([describe(condition), *counts], of_condition(condition)))
    causes = ", ".join(f"{amount:,} {cause}" for cause, amount in total.causes.items())
    notes = [f"Failures: {causes}."] if causes else []
    if total.restarted:
        notes.append(f"{count(total.restarted, 'trial')} restarted after an interruption.")
    if total.superseded:
        notes.append(f"{count(total.superseded, 'finished trial')} superseded by amendment.")
    columns = ["Condition", "Planned", "Completed", "Failed", "Missing"]
    columns += ["Not needed"] * bool(total.not_needed)
    return Table.of("trials", "Trials", columns, rows, " ".join(notes))


def models_table(analysis: Analysis) -> Table:
    rows: list[Row] = []
    notes = []
    for use in analysis.models:
        counts = use.requests, sum(use.replies.values()), use.input_tokens, use.output_tokens
        rows.append(([use.model, ", ".join(use.answered_by) or None, *counts], use.provenance))
        odd = {f"{kind} replies": n for kind, n in use.replies.items() if kind not in _USUAL}
        odd |= use.errors | {"retries": use.retries, "requests left in flight": use.in_flight}
        if found := ", ".join(f"{what} {amount:,}" for what, amount in odd.items() if amount):
            notes.append(f"{use.model}: {found}.")
    columns = ["Model", "Answered as", "Requests", "Replies", "Tokens in", "Tokens out"]
    return Table.of("models", "Models", columns, rows, " ".join(notes))


def departures(analysis: Analysis) -> list[str]:
    """Return a sentence for each amendment and deviation, in the order in which they came."""
    lines = {}
    for nth, a in enumerate(analysis.amendments, 1):
        what = f"Amendment {nth}, {a.timing} ({a.known}), changed {', '.join(a.changed)}"
        if a.kept or a.superseded:
            what += f"; it kept {a.kept:,} and superseded {a.superseded:,}"
        lines[a.event] = f"{what}. Reason: {a.reason}"
    for d in analysis.deviations:
        lines[d.event] = f"Deviation, {d.timing} ({d.known}): {d.reason}"
    return [lines[event] for event in sorted(lines)]


def decisions_table(results: list[HypothesisResult], title: str = "Hypotheses") -> Table:
    rows: list[Row] = []
    for r in results:
        numbers = r.estimate, interval(*r.ci), r.p, r.p_adjusted, r.clusters
        rows.append(([r.id, *numbers, verdict(r)], r.provenance))
    columns = ["Id", "Estimate", "95% interval", "p", "Holm p", "Clusters", "Decision"]
    return Table.of("hypotheses", title, columns, rows)


def exploratory_table(contrasts: list[Contrast]) -> Table:
    """Tabulate exploratory contrasts. They get no decision, since nothing was at stake."""
    rows: list[Row] = [
        ([c.metric, c.estimate, interval(*c.ci), c.p, c.clusters, _standing(c)], c.provenance)
        for c in contrasts
    ]
    columns = ["Metric", "Estimate", "95% interval", "p", "Clusters", "Standing"]
    return Table.of("exploratory", "Exploratory, not preregistered", columns, rows)


def _standing(contrast: Contrast) -> str:
    labels = ["incomplete"] * bool(contrast.incomplete_because)
    return ", ".join(["exploratory", *labels, *["imported"] * (contrast.evidence == "imported")])


def verdict(result: HypothesisResult) -> str:
    labels = [
        "confirmatory" if result.confirmatory else "not confirmatory",
        *(["as replaced"] if result.superseded else []),
        *(["imported"] if result.evidence == "imported" else []),
        *([count(len(result.caveat_details), "caveat")] if result.caveat_details else []),
    ]
    return f"{result.decision.replace('_', ' ')} ({', '.join(labels)})"


def headline(result: HypothesisResult) -> str:
    versus = "over" if result.scale == "log" else "minus"
    other = (
        f"{versus} {describe(result.control)}"
        if result.against is None
        else f"against {result.against:g}"
    )
    contrast = f"{result.metric} of {describe(result.treatment)} {other}"
    for factor, (first, second) in result.interaction.items():
        contrast += f", at {describe({factor: first})} {versus} at {describe({factor: second})}"
    if isinstance(result, Contrast):
        subset = [f"{column} is {' or '.join(values)}" for column, values in result.where.items()]
        return f"Exploratory: {contrast}" + (f", where {' and '.join(subset)}" if subset else "")
    return f"{result.id}: {contrast}, in family {result.family}"


def explanation(result: HypothesisResult) -> list[str]:
    """Return why a hypothesis was decided as it was, a line for each part."""
    lines = [result.statement] if result.statement else []
    if result.items:
        dropped = f"; {count(result.items_dropped, 'item')} dropped for want of a value in one arm"
        other = result.control_mean if result.against is None else result.against
        lines.append(
            f"{number(result.treatment_mean)} against {number(other)} on "
            f"{count(result.items, 'item')}; {result.p_method}"
            + (f"; {result.ci_method} interval" if result.ci_method else "")
            + (dropped if result.items_dropped else "")
        )
    lines.append(f"{result.test} test, valid when {result.assumption}")
    if result.look:
        lines.append(f"decided at look {result.look}, which has its own share of alpha")
    if result.incomplete_because:
        lines += [f"incomplete: {reason}" for reason in result.incomplete_because]
    elif not isinstance(result, Contrast):
        lines += [
            f"{'holds' if part.holds else 'FAILS'}: {part.requires} (found {part.found})"
            for part in result.parts
        ]
    lines += [f"not confirmatory: {reason}" for reason in result.not_confirmatory_because]
    lines += [
        f"baseline: stage {name}, whose results may have been known" for name in result.baselines
    ]
    if result.superseded:
        lines.append(f"as version {result.version} of the design had it, before an amendment")
    if result.attempts:
        ends = (
            f"{a.stage} {(a.decision or 'not stated').replace('_', ' ')}" for a in result.attempts
        )
        lines.append(f"every attempt: {', '.join(ends)}")
    own = (caveat for caveat in result.caveat_details if isinstance(caveat, HypothesisCaveat))
    return lines + [f"caveat: {caveat.message}" for caveat in own]
