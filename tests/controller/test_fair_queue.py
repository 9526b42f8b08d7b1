"""The order of a class's queue, and the room that it gives each job."""

import itertools
import math
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from batchwarden.api.class_terms import Limits
from batchwarden.controller.fair_queue import Entry, FairQueue, Rank
from batchwarden.policy.admission.limits import Request, exceeded_limit
from batchwarden.policy.admission.turn import Turn

START = datetime(2026, 1, 1, tzinfo=UTC)


class Queue(FairQueue):
    """A job's name starts with its namespace, which is one letter."""

    def __init__(self, **limits):
        super().__init__()
        self.limits = Limits.model_validate(limits)
        self._times = (START + timedelta(seconds=second) for second in itertools.count())

    def add(self, name, cpus=1, gpus=0, priority=0):
        """For an array that holds a share already, this is its next slice."""
        key, now = (name[0], name), next(self._times)
        entry = self.entries.get(key) or Entry(None, Request(), None)
        self.put(key, entry._replace(rank=Rank(-priority, now, now, key), wanted=Request(1, cpus, gpus)))

    def start(self, name):
        entry = self.entries[name[0], name]
        self.put(
            entry.rank.key, Entry(entry.rank, entry.held.plus(entry.wanted)._replace(jobs=1), None, next(self._times))
        )

    def hold(self, name, cpus=1, gpus=0):
        self.add(name, cpus, gpus)
        self.start(name)

    def end(self, name):
        self.put((name[0], name), None)

    def names_due(self):
        return [name for _, name in self.due()]

    def rooms(self, name):
        rank, held, *_ = self.entries[name[0], name]
        turn = Turn(taken=self.taken_before(rank, held), equal_share=self.equal_share_left(rank.key))
        return turn.room(held, self.limits), turn.fair_room(held)


@pytest.mark.parametrize(
    ("limits", "holding", "line", "due"),
    [
        ({"cpus": 9}, [("a0", 2)], [("a1",), ("a2",), ("b1",), ("b2",), ("b3",)], "b1 b2 a1 b3 a2"),
        ({"activeJobs": 2}, [("a0",)], [("b1",), ("a1", 1, 0, 5)], "a1"),
        ({"activeJobs": 1}, [], [("b1",), ("a1",)], "b1"),
        ({"cpus": 100, "gpus": 4}, [("a0", 1, 2), ("b0", 30)], [("a1",), ("b1",)], "b1 a1"),
        ({"cpus": 8}, [("a0", 2)], [("b-large", 8), ("c1",), ("a1",)], ""),
        ({"cpus": 9, "perNamespace": {"cpus": 4}}, [("a0", 2)], [("a1", 4, 0, 9), ("a2",), ("b1", 4)], "b1"),
        ({"perNamespace": {"activeJobs": 1}}, [("a0",)], [("a1",), ("b1",), ("b2",)], "b1"),
        ({"perNamespace": {"gpus": 1}}, [("a0", 1, 1)], [("a1", 1, 1), ("a2",), ("b1", 1, 1)], "b1 a2"),
        ({"activeJobs": 1}, [("a0",)], [("a0",)], "a0"),
        ({"activeJobs": 1}, [("a0",)], [("b1",), ("a0",)], ""),
    ],
    ids=[
        "the namespace that holds least goes first",
        "priority comes before that",
        "and age after it",
        "a share is the largest fraction of any limit",
        "a large job is not overtaken",
        "a namespace at its limit blocks only itself",
        "a limit for namespaces alone",
        "a namespace's GPU limit lets its other jobs pass",
        "an array's next slice is not another job",
        "an array gives way",
    ],
)
def test_who_is_due(limits, holding, line, due):
    queue = Queue(**limits)
    for job in holding:
        queue.hold(*job)
    for job in line:
        queue.add(*job)
    assert queue.names_due() == due.split()


def test_an_array_has_the_room_that_those_ahead_leave_and_an_equal_share_once_another_namespace_waits():
    queue = Queue(cpus=30, activeJobs=3, perNamespace={"cpus": 28})
    queue.hold("a0", 6)
    queue.add("a0")
    assert queue.rooms("a0") == ((22, math.inf), (math.inf, math.inf))
    queue.hold("b0", 4)
    assert queue.rooms("a0") == ((20, math.inf), (math.inf, math.inf))
    queue.add("c0", 5)
    assert queue.rooms("a0") == ((15, math.inf), (4, math.inf))
    queue.add("d0")
    assert queue.rooms("a0")[0] == (0, 0)


@pytest.mark.parametrize("slots", [1, 2, 4, 5])
def test_namespaces_take_turns_at_what_does_not_divide_among_them(slots):
    queue, rng, running, started = Queue(activeJobs=slots), random.Random(slots), [], Counter()
    for team, number in itertools.product("abc", range(100)):
        queue.add(f"{team}{number}")
    while started.total() < 150:
        for name in queue.names_due():
            queue.start(name)
            running.append(name)
            started[name[0]] += 1
        queue.end(running.pop(rng.randrange(min(2, slots))))
    assert list(started.values()) == pytest.approx([50] * 3, rel=0.2)


@pytest.mark.parametrize(
    ("limits", "endless", "large", "small"),
    [({"cpus": 16}, (4, 0), (12, 0), (2, 0)), ({"cpus": 100, "gpus": 8}, (60, 0), (1, 8), (1, 1))],
)
def test_a_large_job_starts_although_its_namespace_never_holds_least(limits, endless, large, small):
    queue, running = Queue(**limits), []
    queue.hold("a-endless", *endless)
    queue.hold("b-first", *small)
    running.append("b-first")
    queue.add("a-large", *large)
    for number in range(50):
        queue.add(f"b{number}", *small)
    for _ in range(20):
        for name in queue.names_due():
            queue.start(name)
            running.append(name)
        if "a-large" in running:
            return
        queue.end(running.pop(0))
    pytest.fail("it never started")


@pytest.mark.parametrize("seed", range(20))
def test_limits_hold_the_right_jobs_are_woken_and_a_stream_of_small_jobs_starves_nobody(seed):
    rng = random.Random(seed)
    choices = {"activeJobs": [2, 5], "cpus": [16, 24], "gpus": [2, 4]}

    def some_limits():
        return {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.6}

    queue = Queue(**some_limits(), perNamespace=some_limits())
    backlog = {f"{rng.choice('abc')}-{number}" for number in range(8)}
    for name in sorted(backlog):
        queue.add(name, rng.choice([1, 8, 16]), rng.choice([0, 0, 1, 2]))
    running = []
    for step in range(150):
        queue.add(f"{rng.choice('abcd')}{step}", 1, rng.choice([0, 0, 1]))
        due = queue.names_due()
        for name in backlog:
            wanted, (room, _) = queue.entries[name[0], name].wanted, queue.rooms(name)
            assert (wanted.cpus <= room.cpus and wanted.gpus <= room.gpus) == (name in due)
        for name in due:
            queue.start(name)
        running += due
        assert not exceeded_limit(queue.held, Request(), queue.limits)
        assert not any(exceeded_limit(t.held, Request(), queue.limits.per_namespace) for t in queue.tenants.values())
        if not (backlog := backlog - set(due)):
            return
        queue.end(running.pop(rng.randrange(min(3, len(running)))))
    pytest.fail(f"{backlog} never started")


@pytest.mark.parametrize(
    "limits", [{"gpus": 2, "cpus": 10**6}, {"perNamespace": {"gpus": 2}}, {"activeJobs": 10**6}], ids=str
)
def test_a_longer_line_takes_no_more_steps(limits):
    class Counting(dict):
        reads = 0

        def __getitem__(self, key):
            self.reads += 1
            return super().__getitem__(key)

    def steps(length):
        queue = Queue(**limits)
        queue.entries = Counting()
        for number in range(length):
            queue.add(f"{'ab'[number % 2]}{number}", gpus=1)
        queue.add("a-last")
        queue.entries.reads = 0
        queue.names_due()
        assert queue.rooms("a-last")[0].cpus > 0
        return queue.entries.reads

    assert steps(100) == steps(1000)
