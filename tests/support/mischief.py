"""Crashes, lost replies, late requests and stale polls for a simulation."""

from collections import defaultdict, deque
from contextlib import suppress

from batchwarden.emulator.errors import ApiError
from tests.support.simulation import Crash, google_error


class Mischief:
    def __init__(self, sim, rng):
        self.sim, self.rng = sim, rng
        self.late_creates, self.is_next_poll_stale = [], False
        self.old_polls = defaultdict(lambda: deque(maxlen=6))
        self.list_current_jobs, sim.cloud.list_jobs = sim.cloud.list_jobs, self.list_jobs
        sim.client.trouble = self.on_call
        sim.before_write = self.maybe_crash

    def maybe_crash(self):
        if self.rng.random() < 0.1:
            raise Crash

    def on_call(self, method, request, done):
        self.maybe_crash()
        if self.rng.random() < 0.1:
            if method == "create_job" and not done:
                self.late_creates.append(request)
            raise google_error(self.rng.choice(["UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED"]))

    def deliver_late_creates(self):
        while self.late_creates:
            with suppress(ApiError):
                self.sim.cloud.create_job(self.late_creates.pop())

    def replay_an_old_poll(self):
        """The next list of live jobs may be as old as one of the last few."""
        self.is_next_poll_stale = self.rng.random() < 0.1

    def list_jobs(self, request):
        page = self.list_current_jobs(request)
        if request.parent.endswith("/-"):  # a search for one run's jobs
            return page
        pages = self.old_polls[request.parent]
        pages.append(page)
        return self.rng.choice(pages) if self.is_next_poll_stale else page

    def disturb(self):
        """A step's worth of trouble that must not change how the run ends."""
        self.replay_an_old_poll()
        if self.rng.random() < 0.05:
            self.deliver_late_creates()
        if self.rng.random() < 0.01:
            self.sim.sleep(1800)
