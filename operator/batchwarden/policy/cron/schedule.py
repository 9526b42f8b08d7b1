"""The instants that a cron expression names in a time zone.

cronsim finds the wall-clock times, and they are placed in the zone here. Given a zone itself, it answers with a
past time from inside a repeated hour, and loses times after a half-hour change.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from batchwarden.api.cron import MACROS, SCHEDULE_HELP

_SECOND, _MINUTE, _DAY = timedelta(seconds=1), timedelta(minutes=1), timedelta(days=1)
# The rarest date, a fifth Monday in February, can be 40 years off.
_HORIZON_YEARS = 50
_RANGES = "minute 0-59, hour 0-23, day of month 1-31, month 1-12 or JAN-DEC, day of week 0-6 or SUN-SAT"


class BadSchedule(ValueError):
    def __init__(self, field: str, advice: str) -> None:
        """`field` is the name of one in the CronBatchJob's spec."""
        super().__init__(f"spec.{field}: {advice}")
        self.field = field
        self.advice = advice


@dataclass(frozen=True)
class Schedule:
    fields: str
    zone: ZoneInfo

    @classmethod
    def parse(cls, expression: str, time_zone: str) -> "Schedule":
        parts = MACROS.get(expression.strip(), expression).replace("?", "*").split()
        if len(parts) != 5:
            raise BadSchedule("schedule", SCHEDULE_HELP)
        minute, hour, day, month, weekday = parts
        day, weekday = _as_in_kubernetes(day, 1, 31), _as_in_kubernetes(weekday, 0, 6)
        # The month is checked separately, so that a day that its month lacks is not reported as out of range.
        if error := _fault(f"{minute} {hour} {day} * {weekday}") or _fault(f"* * * {month} *"):
            raise BadSchedule("schedule", f'{error.lower()} in "{expression}"; write {_RANGES}')
        fields = f"{minute} {hour} {day} {month} {weekday}"
        if _fault(fields):
            raise BadSchedule("schedule", f'"{expression}" never comes; write a day that the month has, or L')
        return cls(fields, _zone(time_zone))

    def next_after(self, time: datetime) -> datetime | None:
        # Before the clocks go back, wall-clock times that have passed are still to come again.
        start = min(self._wall(time), self._wall(time + _DAY) - _DAY)
        found: list[datetime] = []
        for wall in CronSim(self.fields, start):
            instants = list(self._instants(wall))
            found += (instant for instant in instants if instant > time)
            if (instants and instants[0] > time) or wall.year > start.year + _HORIZON_YEARS:
                break
        return min(found, default=None)

    def newest(self, after: datetime, until: datetime) -> datetime | None:
        """The last time in (after, until]. By bisection, since an outage may span millions of them."""
        found = None
        probe = after
        while True:
            time = self.next_after(probe)
            if time and time <= until:
                found = after = time
            else:
                until = probe
            if until <= after:
                return found
            probe = after + (until - after) // 2 if until - after > _MINUTE else after

    def includes(self, time: datetime) -> bool:
        return self.next_after(time - _SECOND) == time

    def _instants(self, wall: datetime) -> Iterator[datetime]:
        """As in Debian's cron: a fixed time of day comes once a day, and a wildcard follows the clock."""
        if any(field.startswith("*") for field in self.fields.split()[:2]):
            yield from self._occurrences(wall)
            return
        while not (occurrences := self._occurrences(wall)):
            wall += _MINUTE
        yield occurrences[0]

    def _occurrences(self, wall: datetime) -> list[datetime]:
        """None if the clocks skip it, and two if they repeat it."""
        readings = {wall.replace(tzinfo=self.zone, fold=fold).astimezone(UTC) for fold in (0, 1)}
        return sorted(instant for instant in readings if self._wall(instant) == wall)

    def _wall(self, time: datetime) -> datetime:
        return time.astimezone(self.zone).replace(tzinfo=None, fold=0)


def _as_in_kubernetes(field: str, first: int, last: int) -> str:
    """A day field with its steps spelt out.

    Either day field may match unless one is a plain star. cronsim would count `*/2` as a star, and would step
    from a weekday on to 7, a second Sunday.
    """
    terms = field.split(",")
    if "*" in terms or "*/1" in terms:
        others = [term for term in terms if term not in ("*", "*/1")]
        return ",".join(["*", *others])
    terms = [re.sub(r"^\*/", f"{first}-{last}/", term) for term in terms]
    return ",".join(re.sub(r"^([0-9]+|[A-Za-z]{3})/", rf"\1-{last}/", term) for term in terms)


def _fault(fields: str) -> str | None:
    try:
        CronSim(fields, datetime.min.replace(tzinfo=UTC))
    except CronSimError as error:
        return str(error)
    return None


@cache
def _zone_names() -> dict[str, str]:
    # These two would make a schedule depend on the machine that the operator runs on.
    return {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}


def _zone(name: str) -> ZoneInfo:
    names = _zone_names()
    if names.get(name.lower()) == name:
        return ZoneInfo(name)
    city = [key for key in sorted(names) if key.endswith("/" + name.lower().replace(" ", "_"))]
    # "UTC+2" looks like Etc/GMT+2, which is two hours the other way.
    alike = [] if re.search("[0-9]", name) else city or get_close_matches(name.lower(), names, 1, 0.8)
    example = names[alike[0]] if alike else "Europe/Paris"
    raise BadSchedule("timeZone", f'"{name}" is not a time zone; write an IANA name such as {example}')
