from ledger.runners.engine.handle import Handle
from ledger.runners.engine.runner import Outcome, Runner
from ledger.stages.design.frozen import Trial


class ExternalRunner(Runner):
    """Serves dry runs. The engine refuses to run or replay a stage whose results are imported."""

    def run(self, trial: Trial, handle: Handle) -> Outcome:
        raise RuntimeError("an external trial cannot be run")
