"""Pages of Cloud Logging's entries, within its quota of 60 reads a minute."""

import random
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from batchwarden.api.status import Attempt
from batchwarden.gcp.http import RestError
from batchwarden.gcp.user_session import UserSession
from batchwarden.task_logs import Line, Query

_PAGE_SIZE = 1000
# A burst of 10, and then 48 a minute, stays within the quota.
_BURST = 10
_SECONDS_PER_READ = 1.25
_LONGEST_PAUSE = 30
_RETRY_SECONDS = 300
# Before any answer, silence more likely means a wrong setting than an outage.
_FIRST_RETRY_SECONDS = 1


class LogReader:
    def __init__(
        self,
        google: UserSession,
        warn: Callable[[str], None],
        clock: Callable[[], float] = time.time,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._google, self._warn, self._clock, self._sleep = google, warn, clock, sleep
        self._paid_until = 0.0
        self._has_answered = False
        self._skew: float | None = None
        self._indexes: dict[str | None, list[int] | None] = {}

    def by_googles_clock(self, seconds: float) -> datetime:
        """Corrects a reading of our own clock, which may be minutes out."""
        return datetime.fromtimestamp(seconds + (self._skew or 0), UTC)

    def rest(self, seconds: float) -> None:
        self._sleep(seconds)

    def pages(self, query: Query, *, newest_first: bool = False) -> Iterator[list[Line]]:
        request: dict[str, Any] = {
            "resourceNames": [f"projects/{project}" for project in query.projects],
            "filter": query.filter,
            "orderBy": "timestamp desc" if newest_first else "timestamp asc",
            "pageSize": _PAGE_SIZE,
        }
        while True:
            page = self._with_retries(lambda: self._list(request))
            yield [line for entry in page.get("entries", ()) if (line := query.line_of(entry))]
            # A page without entries is not the end: Logging is still searching.
            if not page.get("nextPageToken"):
                return
            request["pageToken"] = page["nextPageToken"]

    def indexes_of(self, attempt: Attempt) -> list[int] | None:
        """From the Batch job itself, which Google keeps for 60 days."""
        if attempt.uid not in self._indexes:
            try:
                job = self._with_retries(lambda: self._google.call("batch", f"/v1/{quote(attempt.job)}").body)
                if job.get("uid") != attempt.uid:
                    raise RestError("its Batch job is gone", 404)
                tasks = job["taskGroups"][0].get("taskEnvironments", ())
                self._indexes[attempt.uid] = [int(task["variables"]["TASK_INDEX"]) for task in tasks]
            except RestError as error:
                if error.status not in (403, 404):
                    raise
                self._indexes[attempt.uid] = None
                role = " It takes roles/batch.jobsViewer." if error.status == 403 else ""
                self._warn(f"can't tell the indexes of attempt {attempt.number}: {error}{role}")
        return self._indexes[attempt.uid]

    def _list(self, request: dict[str, Any]) -> dict[str, Any]:
        now = self._clock()
        self._paid_until = max(self._paid_until, now) + _SECONDS_PER_READ
        self._sleep(max(0, self._paid_until - now - _BURST * _SECONDS_PER_READ))
        try:
            reply = self._google.call("logging", "/v2/entries:list", request)
        except RestError as error:
            if error.status == 403:
                raise RestError(f"{error} Reading logs takes roles/logging.viewer.", 403) from error
            raise
        if reply.date and self._skew is None:
            self._skew = reply.date.timestamp() - self._clock()
        return reply.body

    def _with_retries(self, call: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        began, pause = self._clock(), 1.0
        while True:
            try:
                answer = call()
            except RestError as error:
                limit = _RETRY_SECONDS if self._has_answered or error.status == 429 else _FIRST_RETRY_SECONDS
                if not error.may_pass or self._clock() - began >= limit:
                    raise
                if pause == 1:
                    self._warn(f"{str(error).rstrip('.')}. Trying again.")
                # The quota is the whole project's, so others are backing off too.
                self._sleep(max(pause, error.retry_after) * random.uniform(1, 1.25))
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self._has_answered = True
                return answer
