"""One class's queue: what each namespace holds and wants of its limits, and the order in which jobs get them.

The order is by priority, then by how little of the class the namespace holds, then by how long it has waited. What a
job in line wants is set aside from those behind it, so that small jobs can't starve a large one.
"""

import heapq
import math
from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from batchwarden.api.class_terms import Amounts, Limits
from batchwarden.controller import Key
from batchwarden.policy.admission.limits import Request, ceilings, exceeded_limit
from batchwarden.policy.admission.turn import Room, Taken

NEVER = datetime.max.replace(tzinfo=UTC)
LONG_AGO = datetime.min.replace(tzinfo=UTC)
# No more of the line is looked at in one go. As these jobs start, the next ones come into view.
_MOST_JOBS_IN_VIEW = 64
_ROUNDS_UNTIL_OVERDUE = 4

Moment = tuple[datetime, int]
"""A time, and a count of turns that settles ties."""


class Rank(NamedTuple):
    """A job's order within its namespace."""

    minus_priority: int
    since: datetime
    started: datetime
    """Settles ties, since creation times are in whole seconds."""
    key: Key


class Entry(NamedTuple):
    rank: Rank
    held: Request
    wanted: Request | None
    """None unless the job is in line. An array can hold a share and want another."""
    admitted: datetime = LONG_AGO
    """When its newest open attempt began."""


@dataclass
class Tenant:
    """One namespace's part of the queue."""

    held: Request = field(default_factory=Request)
    wanted: Request = field(default_factory=Request)
    last_turn: Moment = (LONG_AGO, 0)
    """When it last began an attempt."""
    without_gpus: list[Rank] = field(default_factory=list)
    with_gpus: list[Rank] = field(default_factory=list)
    """A line of their own, so that all of them can be passed over at once when the GPUs run out."""
    firsts: dict[Rank, tuple[int, Request]] = field(default_factory=dict)
    """The first job of each line, with the queue's count of turns when it became first, and what it wants."""

    @property
    def lines(self) -> tuple[list[Rank], list[Rank]]:
        return self.without_gpus, self.with_gpus

    def ahead_of(self, rank: tuple[object, ...]) -> int:
        return sum(bisect_left(line, rank) for line in self.lines)


class FairQueue:
    def __init__(self) -> None:
        self.limits = Limits()
        self.entries: dict[Key, Entry] = {}
        self.tenants: dict[str, Tenant] = {}
        self.held = self.wanted = Request()
        self.turns = 0
        """How many attempts have begun."""

    def put(self, key: Key, entry: Entry | None) -> None:
        self._replace(key, entry)
        if tenant := self.tenants.get(key[0]):
            earlier = {first: since for first, (since, _) in tenant.firsts.items()}
            tenant.firsts = {
                first: (earlier.get(first, self.turns), self.entries[first.key].wanted or Request())
                for first in (line[0] for line in tenant.lines if line)
            }

    def due(self) -> Iterator[Key]:
        """The first jobs in line that the limits have room for."""
        walk = _Walk(self)
        return (entry.rank.key for entry in walk if walk.set_aside(entry))

    def held_by_others(self, key: Key) -> Taken:
        own, tenant = self.entries.get(key), self.tenants.get(key[0]) or Tenant()
        return Taken(self.held, tenant.held).plus(own.held if own else Request(), -1)

    def taken_before(self, rank: Rank, held: Request) -> Taken:
        """What other jobs hold, or have set aside for them, when it is the turn of a job that holds this much."""
        key, namespace = rank.key, rank.key[0]
        own = self.entries.get(key)
        admitted = own.admitted if own else LONG_AGO
        self._replace(key, Entry(rank, held, Request(1), admitted))
        try:
            walk = _Walk(self)
            for entry in walk:
                if entry.rank is rank:
                    return walk.taken(namespace, without=held)
                walk.set_aside(entry)
            if walk.has_ended_for(namespace):
                return walk.taken(namespace, without=held)
            # The job is too far back to be in view, so all the others count as ahead of it.
            tenant = self.tenants[namespace]
            everything = Taken(self.held.plus(self.wanted), tenant.held.plus(tenant.wanted))
            return everything.plus(held.plus(Request(1)), -1)
        finally:
            self._replace(key, own)

    def equal_share_left(self, key: Key) -> Room:
        """An equal share for each namespace that holds or wants any, less what this one's other jobs hold."""
        others = [tenant for namespace, tenant in self.tenants.items() if namespace != key[0]]
        held = self.held_by_others(key).in_namespace

        def left(resource: str) -> float:
            wanting = [t for t in others if getattr(t.wanted, resource) and not self._is_at_its_own_limit(t)]
            sharing = 1 + sum(1 for t in others if getattr(t.held, resource) or getattr(t.wanted, resource))
            limit: int | None = getattr(self.limits, resource)
            return limit / sharing - int(getattr(held, resource)) if wanting and limit is not None else math.inf

        return Room(left("cpus"), left("gpus"))

    def place(self, rank: Rank) -> int:
        """An estimate, from 1. It supposes that the namespaces take turns."""
        higher, lower = (rank.minus_priority,), (rank.minus_priority + 1,)
        own, entry = self.tenants.get(rank.key[0]) or Tenant(), self.entries.get(rank.key)
        ahead = own.ahead_of(rank) - bool(entry and entry.wanted and entry.rank < rank)
        rounds = ahead - own.ahead_of(higher)
        for other in self.tenants.values():
            if other is not own:
                goes_first = other.held.jobs < own.held.jobs or (other.held == own.held and other.ahead_of(rank) > 0)
                ahead += min(other.ahead_of(higher) + rounds + goes_first, other.ahead_of(lower))
        return ahead + 1

    def _is_at_its_own_limit(self, tenant: Tenant) -> bool:
        firsts = (self.entries[line[0].key] for line in tenant.lines if line)
        return all(_exceeded(entry, tenant.held, self.limits.per_namespace) for entry in firsts)

    def _replace(self, key: Key, entry: Entry | None) -> None:
        tenant = self.tenants.setdefault(key[0], Tenant())
        if old := self.entries.pop(key, None):
            self._count(tenant, old, -1)
        if entry:
            self.entries[key] = entry
            self._count(tenant, entry, 1)
            if entry.admitted != (old.admitted if old else LONG_AGO) and entry.admitted >= tenant.last_turn[0]:
                self.turns += 1
                tenant.last_turn = entry.admitted, self.turns
        if not (tenant.held.jobs or tenant.wanted.jobs):
            del self.tenants[key[0]]

    def _count(self, tenant: Tenant, entry: Entry, sign: int) -> None:
        self.held, tenant.held = self.held.plus(entry.held, sign), tenant.held.plus(entry.held, sign)
        if not entry.wanted:
            return
        self.wanted, tenant.wanted = self.wanted.plus(entry.wanted, sign), tenant.wanted.plus(entry.wanted, sign)
        line = tenant.with_gpus if entry.wanted.gpus else tenant.without_gpus
        if sign > 0:
            insort(line, entry.rank)
        else:
            del line[bisect_left(line, entry.rank)]


@dataclass
class _Account:
    """What is taken of the class's limits, or of a namespace's, so far in a walk along the line."""

    limits: Amounts
    taken: Request
    used_up: set[str] = field(default_factory=set)
    """The limits that a job has found no room in. Nothing behind that job gets any of them."""

    @property
    def is_closed(self) -> bool:
        return bool(self.used_up - {"gpus"})

    def set_aside(self, entry: Entry) -> bool:
        """Returns whether there was room."""
        assert entry.wanted
        if limit := _exceeded(entry, self.taken, self.limits):
            self.used_up.add(limit)
        self.taken = self.taken.plus(entry.wanted._replace(jobs=1 - entry.held.jobs))
        return limit is None

    def without(self, held: Request) -> Request:
        rest = zip(ceilings(self.limits).items(), self.taken.plus(held, -1), strict=True)
        return Request(*(int(most) if name in self.used_up else taken for (name, most), taken in rest))


class _Head(NamedTuple):
    """A namespace's next job. The least of these goes first."""

    minus_priority: int
    share: float
    """The largest fraction that the namespace has of any limit. -1 if the job is overdue."""
    waiting_since: Moment
    rank: Rank


class _Walk:
    """Goes along the line in order, for as long as anything more could fit. Call `set_aside` for each job passed."""

    def __init__(self, queue: FairQueue) -> None:
        self._queue = queue
        self._class = _Account(queue.limits, queue.held)
        self._accounts = {
            name: _Account(queue.limits.per_namespace, tenant.held)
            for name, tenant in queue.tenants.items()
            if tenant.wanted.jobs
        }
        self._passed = {name: [0, 0] for name in self._accounts}
        """How far each of a namespace's two lines has been walked."""
        self._most = [most or math.inf for most in ceilings(queue.limits).values()]

    def __iter__(self) -> Iterator[Entry]:
        heads = [head for name in self._accounts if (head := self._head(name, self._queue.tenants[name].last_turn))]
        heapq.heapify(heads)
        seen = 0
        while heads and not self._class.is_closed and seen < _MOST_JOBS_IN_VIEW + len(self._accounts):
            _, _, turn, rank = heapq.heappop(heads)
            entry, namespace = self._queue.entries[rank.key], rank.key[0]
            assert entry.wanted
            if not (entry.wanted.gpus and "gpus" in self._class.used_up):
                yield entry
                seen += 1
                turn = NEVER, seen  # as if it had just started, so an equal namespace goes next
                self._passed[namespace][bool(entry.wanted.gpus)] += 1
            if head := self._head(namespace, turn):
                heapq.heappush(heads, head)

    def set_aside(self, entry: Entry) -> bool:
        """Returns whether there was room. A job that waits for its own namespace takes nothing from the others."""
        return self._accounts[entry.rank.key[0]].set_aside(entry) and self._class.set_aside(entry)

    def has_ended_for(self, namespace: str) -> bool:
        return self._class.is_closed or self._accounts[namespace].is_closed

    def taken(self, namespace: str, without: Request) -> Taken:
        return Taken(self._class.without(without), self._accounts[namespace].without(without))

    def _head(self, namespace: str, last_turn: Moment) -> _Head | None:
        account, lines = self._accounts[namespace], self._queue.tenants[namespace].lines
        if "gpus" in account.used_up or "gpus" in self._class.used_up:
            lines = lines[0], []
        ranks = [
            line[passed] for line, passed in zip(lines, self._passed[namespace], strict=True) if passed < len(line)
        ]
        if account.is_closed or not ranks:
            return None
        rank = min(ranks)
        if (since := self._overdue_since(rank)) is not None:
            return _Head(rank.minus_priority, -1, (LONG_AGO, since), rank)
        jobs, cpus, gpus = account.taken
        jobs -= self._queue.entries[rank.key].held.jobs
        share = max(jobs / self._most[0], cpus / self._most[1], gpus / self._most[2])
        return _Head(rank.minus_priority, share, max((rank.since, 0), last_turn), rank)

    def _overdue_since(self, rank: Rank) -> int | None:
        """Others could pass for ever a job that wants more than its namespace holds. After a while it goes first."""
        queue, tenant = self._queue, self._queue.tenants[rank.key[0]]
        since, wants = tenant.firsts.get(rank, (queue.turns, Request()))
        if queue.turns - since < _ROUNDS_UNTIL_OVERDUE * len(queue.tenants):
            return None
        amounts = zip(wants, tenant.held, self._most, strict=True)
        return since if any(held < wanted and most < math.inf for wanted, held, most in amounts) else None


def _exceeded(entry: Entry, taken: Request, limits: Amounts) -> str | None:
    """A job counts once, however many attempts it has."""
    assert entry.wanted
    return exceeded_limit(entry.wanted, taken._replace(jobs=taken.jobs - entry.held.jobs), limits)
