"""The author's analysis script: `audit` gives it its rows, and `runners` runs it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from ledger import InputError, StoppedError
from ledger.api.use_cases.base import StudyBase
from ledger.stages.freeze.authoring import stage_lock

if TYPE_CHECKING:
    from ledger.runners.engine.replay import ReplayResult
    from ledger.runners.engine.runner import RunOptions


class Scripting(StudyBase):
    def _run_script(self, name: str, options: RunOptions) -> None:
        """Run the stage's script and record its outcome, if that is due."""
        if not self.log.history().stage(name).is_script_due:
            return
        from ledger.audit.analysis.trials import trial_rows
        from ledger.runners.python.script_run import record_script

        with stage_lock(self.log, name):
            if (stage := self.log.history().stage(name)).is_script_due:
                try:
                    record_script(self.log, stage, trial_rows(self._verified(), name), options)
                except InputError as error:
                    kept = f"Every trial is kept, and `ledger run {name}` runs the script."
                    raise StoppedError(f"{error}\n{kept}") from None

    def _replay_script(self, trials: ReplayResult, options: RunOptions) -> ReplayResult:
        """Return the replay of a stage's trials, with that of its script added."""
        if (stage := self.log.history().stage(trials.stage)).script_run is None:
            return trials
        from ledger.audit.analysis.trials import trial_rows
        from ledger.runners.python.script_run import replay_script

        found = replay_script(self.log, stage, trial_rows(self._verified(), stage.name), options)
        if not found:
            return replace(trials, script="redacted" if found is None else "reproduced")
        divergences = [*trials.divergences, *found]
        return replace(trials, ok=False, divergences=divergences, script="differs")
