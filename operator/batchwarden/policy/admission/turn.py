"""A job's turn in its class's queue: how much room the limits have for it now, or why it waits."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from batchwarden.api.class_terms import Limits
from batchwarden.api.vocabulary import Reason
from batchwarden.policy.admission.classes import JobClass, Obstacle
from batchwarden.policy.admission.limits import Request, ceilings, exceeded_limit


class Room(NamedTuple):
    """Infinite where nothing limits it."""

    cpus: float = math.inf
    gpus: float = math.inf

    def less(self, taken: Request) -> "Room":
        return Room(max(0, self.cpus - taken.cpus), max(0, self.gpus - taken.gpus))


class Taken(NamedTuple):
    in_class: Request = Request()
    in_namespace: Request = Request()

    def plus(self, request: Request, sign: int = 1) -> "Taken":
        return Taken(self.in_class.plus(request, sign), self.in_namespace.plus(request, sign))

    def exceeded_limit(self, request: Request, limits: Limits) -> tuple[str, float, int] | None:
        """The first limit with no room for the request: its path in the class, its value, and what is asked of it."""
        for path, amounts, taken in (
            ("limits.perNamespace", limits.per_namespace, self.in_namespace),
            ("limits", limits, self.in_class),
        ):
            if name := exceeded_limit(request, taken, amounts):
                most = ceilings(amounts)
                return f"{path}.{name}", most[name], dict(zip(most, request, strict=True))[name]
        return None


@dataclass(frozen=True)
class Turn:
    """It counts other jobs only. The methods take `own`, which is what the job's open attempts hold."""

    held: Taken = field(default_factory=Taken)
    taken: Taken = field(default_factory=Taken)
    """What is held, or set aside for the jobs ahead in line."""
    equal_share: Room = field(default_factory=Room)
    """What is left of the namespace's equal share of the class. It is infinite unless another namespace waits."""
    place: int = 1
    """The place in line to show, from 1."""

    def room(self, own: Request, limits: Limits) -> Room:
        """The most that another attempt may take now."""
        if self.taken.exceeded_limit(Request(jobs=1), limits):
            return Room(0, 0)
        in_class, in_namespace = (
            Room(most["cpus"], most["gpus"]).less(taken)
            for most, taken in zip(map(ceilings, (limits, limits.per_namespace)), self.taken.plus(own), strict=True)
        )
        return Room(*map(min, in_class, in_namespace))

    def fair_room(self, own: Request) -> Room:
        """The most that another attempt can take without the namespace exceeding its equal share."""
        return self.equal_share.less(own)


def check_limits(request: Request, own: Request, turn: Turn, job_class: JobClass, priority: int) -> Obstacle | None:
    limits, name = job_class.spec.limits, job_class.name
    # A job that can never fit doesn't join the queue, where it would hold up every job behind it for good.
    if exceeded := Taken().exceeded_limit(request, limits):
        limit, most, wanted = exceeded
        story = f"The job needs {wanted}, and {limit} of BatchJobClass {name} is {most} in all."
        return Obstacle(Reason.CLASS_LIMIT_TOO_LOW, f"{story} Ask for less, or have it raised.")
    if exceeded := turn.taken.plus(own._replace(jobs=0)).exceeded_limit(request, limits):
        limit, most, _ = exceeded
        story = f"Other jobs have, or are due, what {limit} ({most}) of BatchJobClass {name} allows."
        order = f"This one waits its turn, by priority ({priority}), its namespace's share and then age."
        place = f"When last counted, it was about number {turn.place} in line."
        return Obstacle(Reason.CLASS_LIMIT_REACHED, f"{story} {order} {place}")
    return None
