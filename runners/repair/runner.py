from pathlib import Path

from runners.handle import Handle
from runners.journal import MemoryJournal
from runners.repair.checks import problems_of
from runners.runner import Options, Outcome, Runner
from runners.runtimes.install import install
from runners.runtimes.pool import Pool
from runners.threads import in_threads
from stages.frozen import Frozen, Trial
from stages.manifest import Listed
from stages.repair import trial as repair
from stages.runtimes import Lock


class RepairRunner(Runner):
    def __init__(self, frozen: Frozen, options: Options) -> None:
        super().__init__(frozen, options)
        settings = repair.settings_of(frozen)
        lock = Lock.parse(settings.lock, frozen.file(settings.lock))
        sandbox = options.choose_sandbox(settings.pinned_image(lock))
        self.means.pool = Pool(_runtimes(frozen, lock, options), sandbox)
        self.means.lock = repair.lock_of(frozen)

    def run(self, trial: Trial, handle: Handle) -> Outcome:
        return Outcome(repair.run(self.frozen, trial, handle))

    def check(self) -> list[str]:
        def check_task(item: Listed) -> list[str]:
            journal = MemoryJournal()
            first, second = (
                repair.Bench(self.frozen, item, self.handle(journal, repeat), repeat)
                for repeat in (0, 1)
            )
            return [f"{self.frozen.name(item.files[0])}: {p}" for p in problems_of(first, second)]

        found, roster = [], self.frozen.roster
        with self.options.progress.task("Checking tasks", len(roster)) as step:
            for problems in in_threads(check_task, roster, self.workers):
                found += problems
                step()
        return sorted(found)


def _runtimes(frozen: Frozen, lock: Lock, options: Options) -> dict[str, Path]:
    tasks = [repair.visible_task(frozen, item) for item in frozen.roster]
    needed = sorted({runtime for task in tasks for runtime in (task.old, task.new)})
    return {runtime: install(runtime, lock, options.progress) for runtime in needed}
