"""What goes wrong with calls, lists and watches, and until when."""

from dataclasses import dataclass
from enum import Enum

from tests.simulation.loop import START

WRITES = ("write_status", "set_finalizer", "annotate_job", "adopt_job", "delete_job", "create_job", "cancel_job")
# How long a new job may be missing from Batch's lists without their saying that they are partial.
LIST_LAG = 20


class Fate(Enum):
    FAILS = "fails with no effect"
    LOST = "the reply is lost"
    LATE = "arrives after its caller gave up"
    SLOW = "slow"
    CONFLICT = "another writer came first"
    CRASH_BEFORE = "crash before"
    CRASH_AFTER = "crash after"
    FREEZE_BEFORE = "sent just before a freeze"
    FREEZE_AFTER = "answered during a freeze"


@dataclass(frozen=True)
class Storm:
    fates: tuple[Fate, ...] = ()
    apis: tuple[str, ...] = ("kube", "batch", "compute")
    write_rate: float = 0
    read_rate: float = 0
    list_rate: float = 0
    """Of lists that are stale or partial."""
    task_loss: float = 0.5
    """The share of its tasks that a partial list leaves out."""
    watch_lag: float = 0
    watch_break_rate: float = 0


CALM = Storm()


class Weather:
    def __init__(self, agenda, rng):
        self.rng = rng
        self.troubled_until = 0.0
        self.traps = []
        """For scripts: (method, the start of its subject, fate). Each catches one call."""
        self._agenda = agenda
        self._storm, self._storm_end = CALM, 0.0
        self._old_pages = {}
        self.spoilt_searches = []
        """When a search has left out its newest jobs."""

    @property
    def storm(self):
        return self._storm if self._agenda.now < self._storm_end else CALM

    def begin(self, storm, seconds):
        self._storm, self._storm_end = storm, self._agenda.now + self.trouble_for(seconds, seconds)

    def trouble_for(self, least, most):
        """Picks a duration, during which nobody can expect the operator to keep up."""
        seconds = self.rng.uniform(least, most)
        self.troubled_until = max(self.troubled_until, self._agenda.now + seconds)
        return seconds

    def fate(self, api, method, subject):
        for trap in self.traps:
            if trap[0] == method and subject.startswith(trap[1]):
                self.traps.remove(trap)
                self.trouble_for(0, 0)
                return trap[2]
        storm, is_write = self.storm, method in WRITES
        if not storm.fates or api not in storm.apis:
            return None
        if self.rng.random() >= (storm.write_rate if is_write else storm.read_rate):
            return None
        fate = self.rng.choice(storm.fates)
        if api == "compute" and fate not in (Fate.FAILS, Fate.SLOW):
            return None
        return None if fate is Fate.CONFLICT and not (api == "kube" and is_write) else fate

    def latency(self, is_slow=False):
        return self.trouble_for(1, 14) if is_slow else self.rng.uniform(0.005, 0.1)

    def lateness(self):
        return self.trouble_for(2, self.rng.choice([40, 150]))

    def watch_lag(self):
        return self.trouble_for(0, self.storm.watch_lag) if self.storm.watch_lag else self.rng.uniform(0.005, 0.5)

    def breaks_watch(self):
        return self.rng.random() < self.storm.watch_break_rate

    def shuffled(self, items):
        return self.rng.sample(items, len(items))

    def distort(self, request, page):
        is_spoilt = self.rng.random() < self.storm.list_rate
        if hasattr(page, "tasks"):
            if is_spoilt:
                self._drop(page.tasks, lambda task: self.rng.random() < self.storm.task_loss)
        elif request.parent.endswith("/-") or request.filter.count("labels.") > 1:  # a poll names one label
            if is_spoilt:
                self._spoil_search(page)
        else:
            old = self._old_pages.setdefault(request.parent, [])
            old[:] = [*old[-5:], page]
            if is_spoilt:
                page = type(page).FromString(self.rng.choice(old).SerializeToString())
                self._drop(page.jobs, lambda job: self.rng.random() < 0.3)
        return page

    def _spoil_search(self, page):
        regions = sorted({job.name.split("/")[3] for job in page.jobs})
        page.unreachable.extend(region for region in regions if self.rng.random() < 0.5)
        self.spoilt_searches.append(self._agenda.now)
        newest = START + self._agenda.now - LIST_LAG
        self._drop(
            page.jobs, lambda job: job.name.split("/")[3] in page.unreachable or job.create_time.seconds > newest
        )

    @staticmethod
    def _drop(items, is_dropped):
        for position in reversed(range(len(items))):
            if is_dropped(items[position]):
                del items[position]
