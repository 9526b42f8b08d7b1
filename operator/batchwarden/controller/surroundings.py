"""Supplies each decision with what lies outside the job: the survey of its project, and the other jobs."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from datetime import datetime

from batchwarden.controller import Key
from batchwarden.controller.dependants import Dependants
from batchwarden.controller.survey import Survey
from batchwarden.policy.admission import Admitted
from batchwarden.policy.class_queue import ClassQueues
from batchwarden.policy.neighbours import Neighbours
from batchwarden.policy.subject import Subject


class Surroundings:
    def __init__(
        self,
        survey: Survey,
        read_every_job: Callable[[], Awaitable[Iterable[Subject]]],
        dependants: Dependants,
        wake: Callable[[Key], None],
        clock: Callable[[], datetime],
    ) -> None:
        self._clock = clock
        self.dependants = dependants
        self._survey = survey
        self._read_every_job = read_every_job
        self._neighbours = Neighbours()
        self._queues = ClassQueues()
        self._wake = wake
        self._counting = asyncio.Lock()
        self._noted: set[Key] | None = set()
        """None once every job has been counted."""

    async def prepare(self, subject: Subject) -> None:
        """For a job that may be about to choose a machine."""
        is_limited = isinstance(subject.admission, Admitted) and subject.admission.job_class.limits.makes_a_queue
        if is_limited:
            self.note(subject)  # so that a later job, with less to read, doesn't take its place
        await self._survey.refresh(subject)
        if subject.spec.gang or is_limited:
            await self._take_census()
        await self.dependants.verify(subject)

    def line_up(self, subjects: Iterable[Subject]) -> None:
        """Jobs that a change of class sets free together all take their places before one goes."""
        for subject in subjects:
            if subject.key not in self._queues:
                self._queues.note(subject)

    async def is_awaited(self, key: Key) -> bool:
        await self._take_census()
        return self.dependants.have_yet_to_note(key)

    def informed(self, subject: Subject) -> Subject:
        facts = self._neighbours.add_to(self._survey.facts(subject), subject.key, subject, self._clock())
        facts = replace(facts, class_taken=self._queues.taken_before(subject), class_held=self._queues.held(subject))
        return replace(subject, facts=facts, upstreams=self.dependants.upstreams(subject))

    def note(self, subject: Subject) -> None:
        if self._noted is not None:
            self._noted.add(subject.key)
        self._neighbours.note(subject.key, subject, self._clock())
        self.dependants.track(subject)
        for due in self._queues.note(subject):
            self._wake(due)

    def forget(self, key: Key) -> None:
        if self._noted is not None:
            self._noted.discard(key)
        self._neighbours.forget(key)
        self.dependants.forget(key)
        for due in self._queues.forget(key):
            self._wake(due)

    async def _take_census(self) -> None:
        """After a start, the watch may bring a job before it has brought those that bear on it."""
        if self._noted is None:
            return
        async with self._counting:
            for other in [] if self._noted is None else await self._read_every_job():
                if other.key not in (self._noted or ()):
                    self.note(other)
            self._noted = None
