"""Shares the time before a run's deadline among its candidates, unless `timeouts.candidate` is written."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from batchwarden.api.candidate import Candidate
from batchwarden.api.job import Timeouts
from batchwarden.api.vocabulary import Provisioning
from batchwarden.policy.deadlines import Deadline
from batchwarden.policy.placement.situation import Situation

_SECOND = timedelta(seconds=1)
_LONGEST_TURN = timedelta(minutes=30)
# About how long a VM takes to start.
_SHORTEST_TURN = timedelta(minutes=2)
# A turn also takes a cancel, a submission and the wait for Batch's first event.
_TURN_WITH_FAILOVER = 1.5


def turn_length(timeouts: Timeouts, deadline: Deadline | None, since: datetime, untried: int) -> timedelta:
    """How long to stay with what has been blocked since then, if `untried` others are yet to have their turn."""
    if timeouts.candidate is not None:
        return timeouts.candidate
    if deadline is None or not untried:
        return _LONGEST_TURN
    return min(_LONGEST_TURN, _share(deadline, since, untried))


def candidate_timeout(
    candidate: Candidate, timeouts: Timeouts, deadline: Deadline | None, since: datetime, untried: int, *, quota: bool
) -> timedelta | None:
    """Flex-start is a queue, and leaving it forfeits the place. By default only a lack of `quota` ends its turn."""
    if candidate.provisioning is Provisioning.FLEX_START and timeouts.candidate is None:
        return _share(deadline, since, untried) if quota and deadline and untried else None
    return turn_length(timeouts, deadline, since, untried)


def _share(deadline: Deadline, since: datetime, untried: int) -> timedelta:
    seconds = (deadline.at - since).total_seconds() // (untried + 1)
    return max(timedelta(seconds=seconds), _shortest_turn(deadline))


def _shortest_turn(deadline: Deadline) -> timedelta:
    """A limit that has no room for two of the usual ones would otherwise allow no failover."""
    return _SHORTEST_TURN if deadline.limit >= 2 * _SHORTEST_TURN else max(deadline.limit / 4, _SECOND)


def within_reach_first(situation: Situation, options: Sequence[Candidate], tried: Collection[str]) -> list[Candidate]:
    """If there is no time for every candidate, puts those first that cover the most entries and regions."""
    deadline, untried = situation.deadline, [option for option in options if option.digest not in tried]
    if deadline is None or situation.spec.timeouts.candidate is not None:
        return list(options)
    turns = max(1, (deadline.at - situation.now) // (_shortest_turn(deadline) * _TURN_WITH_FAILOVER))
    if turns >= len(untried):
        return list(options)
    passed = [option for option in options if option.digest in tried]
    chosen = set(_most_different_first(situation, passed, untried)[:turns])
    return sorted(options, key=lambda option: option not in chosen)


def _most_different_first(situation: Situation, passed: list[Candidate], untried: list[Candidate]) -> list[Candidate]:
    """The first of each entry in `machines`, then of each region, then of each pair of those, then the rest."""
    selector, needs = situation.selector, situation.needs
    entries: set[int | None] = set()
    regions: set[str] = set()
    pairs: set[tuple[int | None, str]] = set()
    repeats = {}
    for candidate in (*passed, *untried):
        entry, region = selector.entry_of(candidate, needs), candidate.region
        repeats[candidate] = entry in entries, region in regions, (entry, region) in pairs
        entries.add(entry)
        regions.add(region)
        pairs.add((entry, region))
    return sorted(untried, key=repeats.__getitem__)
