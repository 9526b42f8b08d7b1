"""Reserved VMs: which of them a job may use, and how many are taken."""

import re
from collections import Counter

from batchwarden.emulator.batch.state import JobState, ReservationKey
from batchwarden.emulator.conditions import Conditions
from batchwarden.emulator.world import Reservation

_SHARED = re.compile(r"projects/([^/]+)/reservations/([^/]+)")


class Reservations:
    """Like quotas, a world's reservations exist once in every project."""

    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._in_use: Counter[ReservationKey] = Counter()

    def exists(self, job: JobState) -> bool:
        """Whether the region has the reservation that the job names."""
        _, name = _owner_and_name(job)
        return any(reservation.name == name for reservation in self._in_region(job))

    def matching(self, job: JobState) -> dict[ReservationKey, Reservation]:
        if job.plan.reservation is None:
            return {}
        owner, name = _owner_and_name(job)
        keyed = (
            (ReservationKey(owner, f"{job.name.region}-{reservation.zone[-1]}", reservation.name), reservation)
            for reservation in self._in_region(job)
            if name in ("", reservation.name)
            and reservation.consumed != ("Automatically" if name else "ByName")
            and _same_hardware(reservation, job)
        )
        return {key: reservation for key, reservation in keyed if key.zone in job.plan.zones}

    def with_room(self, job: JobState) -> ReservationKey | None:
        return next((key for key, match in self.matching(job).items() if self._in_use[key] < match.count), None)

    def take(self, key: ReservationKey) -> None:
        self._in_use[key] += 1

    def give_back(self, key: ReservationKey) -> None:
        self._in_use[key] -= 1

    def _in_region(self, job: JobState) -> list[Reservation]:
        return self._conditions.region(job.name.region).reservations


def _owner_and_name(job: JobState) -> tuple[str, str]:
    wanted = job.plan.reservation or ""
    shared = _SHARED.fullmatch(wanted)
    return (shared[1], shared[2]) if shared else (job.name.project, wanted)


def _same_hardware(reservation: Reservation, job: JobState) -> bool:
    shape, reserved = job.plan.shape, reservation.shape(job.name.region)
    return (
        reserved.machine == shape.machine
        and (reserved.gpu_type, reserved.gpus) == (shape.gpu_type, shape.gpus)
        and (reserved.local_ssds == shape.local_ssds or shape.machine.bundled_ssds > 0)
    )
