"""The machines that jobs have just failed to get. All of it is in their statuses, so a restart loses none."""

from collections import defaultdict
from datetime import datetime, timedelta

from batchwarden.api.status import Attempt
from batchwarden.api.vocabulary import Cause
from batchwarden.controller import Key
from batchwarden.policy.job import Job
from batchwarden.policy.snapshot import Stock, stock_of

_LIFETIME = timedelta(minutes=5)


class StockoutCache:
    def __init__(self) -> None:
        self._last_seen: defaultdict[str, dict[Stock, datetime]] = defaultdict(dict)
        # A job that stays blocked is not reconciled again, so its stock-out is kept for as long as it does.
        self._still_blocked: defaultdict[tuple[str, Stock], set[Key]] = defaultdict(set)

    def note(self, job: Job, now: datetime) -> None:
        self.forget(job.key)
        if job.status.job_class is None:
            return
        project = job.status.job_class.project
        known = self._last_seen[project]
        for attempt in job.status.attempts:
            stock = stock_of(attempt.candidate)
            if _met_a_stockout(attempt):
                seen = attempt.end_time or now
                known[stock] = max(seen, known.get(stock, seen))
                if attempt.end_time is None:
                    self._still_blocked[project, stock].add(job.key)
            elif attempt.task_start_time and stock in known and known[stock] < attempt.task_start_time:
                del known[stock]

    def forget(self, key: Key) -> None:
        for blocked in self._still_blocked.values():
            blocked.discard(key)

    def stocked_out(self, project: str, now: datetime) -> set[Stock]:
        # One that lies in the future was dated by another clock.
        recent = {stock: seen for stock, seen in self._last_seen[project].items() if abs(now - seen) < _LIFETIME}
        self._last_seen[project] = recent
        return {*recent, *(stock for (where, stock), keys in self._still_blocked.items() if keys and where == project)}


def _met_a_stockout(attempt: Attempt) -> bool:
    return attempt.cause is Cause.CAPACITY_EXHAUSTED and not attempt.task_start_time
