"""The pool that every kind of worker shares."""

import pytest

from ledger.runners.pool import WorkerPool
from ledger.runners.sandboxes.channel import WorkerError


class Counted:
    closes = 0

    def close(self):
        self.closes += 1


def test_only_a_kept_worker_is_lent_again():
    pool = WorkerPool(Counted)
    with pool.borrow() as first:
        pool.keep(first)
    with pool.borrow() as second:
        pass
    with pool.borrow() as third:
        pool.keep(third)
    assert (second is first, first.closes, third is first, third.closes) == (True, 1, False, 0)
    pool.close()
    assert (first.closes, third.closes) == (1, 1)


def test_a_borrower_may_prefer_a_worker_or_want_a_new_one():
    pool = WorkerPool(Counted)
    with pool.borrow() as first, pool.borrow() as second:
        pool.keep(first)
        pool.keep(second)
    for wanted in first, second, second:
        with pool.borrow(lambda worker, wanted=wanted: worker is wanted) as found:
            pool.keep(found)
        assert found is wanted
    with pool.borrow(new=True) as found:
        assert found not in (first, second)


def test_a_start_that_fails_because_of_closing_is_not_reported_as_its_own_fault():
    def start():
        pool.close()
        raise ConnectionError

    pool = WorkerPool(start)
    with pytest.raises(WorkerError, match="the run has ended"), pool.borrow():
        pass


@pytest.mark.parametrize("moment", ["start", "prepare", "use"])
def test_closing_at_any_moment_ends_the_worker_once_and_gives_no_result(moment):
    worker = Counted()

    def reach(now):
        if now == moment:
            pool.close()
        return worker

    def use():
        with pool.borrow():
            pool.keep(reach("use"))

    pool = WorkerPool(lambda: reach("start"), lambda worker: reach("prepare"))
    for _ in range(2):
        with pytest.raises(WorkerError, match="the run has ended"):
            use()
        assert worker.closes == 1
