"""Leader election on a Lease. Only this machine's clock is trusted, never the times that others wrote."""

import asyncio
import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from batchwarden.api import Body
from batchwarden.controller import StartupError, utc_now
from batchwarden.controller.leadership import Leadership, uptime
from batchwarden.controller.presence import Presence
from batchwarden.kube.errors import ClusterError, Conflict, Gone, Refused
from batchwarden.kube.leases import Leases

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LeaseSettings:
    namespace: str
    name: str
    duration: float
    """How long a standby waits for a silent leader."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def right_to_act(self) -> float:
        """The rest of the duration is for calls that are already on their way."""
        return self.duration * 2 / 3

    @property
    def renew_interval(self) -> float:
        return self.duration / 7.5

    @property
    def retry_interval(self) -> float:
        return min(self.duration / 15, 1)

    @property
    def timeout(self) -> float:
        return self.duration / 3


class Election:
    def __init__(self, lease: LeaseSettings, presence: Presence, clock: Callable[[], float] = uptime) -> None:
        self.leadership: Leadership | None = None
        self.has_joined = False
        """Whether it has ever led or stood by."""
        self._lease = lease
        self._presence = presence
        self._clock = clock
        self._seen: Body = {}
        self._seen_at = clock()
        self._following: str | None = None
        self._is_failing = False

    def is_leading(self) -> bool:
        return bool((leadership := self.leadership) and leadership.holds())

    async def take_turn(self, leases: Leases) -> float:
        """Takes or renews the Lease if it may. Returns the seconds until the next turn."""
        try:
            async with asyncio.timeout(self._lease.timeout):
                await self._contend(leases)
        except Conflict:
            return self._lease.retry_interval
        except (ClusterError, TimeoutError) as error:
            self._report(error)
            return self._lease.retry_interval
        self._is_failing, self.has_joined = False, True
        return self._lease.renew_interval if self.is_leading() else self._lease.retry_interval

    async def resign(self, leases: Leases) -> None:
        """Only once all work has stopped."""
        if self.leadership:
            self.leadership.end()
        try:
            async with asyncio.timeout(self._lease.timeout):
                while (lease := await self._read(leases)) and _holder(lease["spec"]) == self._presence.identity:
                    with suppress(Conflict):
                        await leases.update(lease, lease["spec"] | {"holderIdentity": ""})
                        log.info("released the Lease %s", self._lease)
                        return
        except (ClusterError, TimeoutError) as error:
            if self.leadership:
                log.warning("the Lease %s was not released, and will expire: %s", self._lease, _describe(error))

    async def _read(self, leases: Leases) -> Body | None:
        return await leases.read(self._lease.namespace, self._lease.name)

    async def _contend(self, leases: Leases) -> None:
        asked = self._clock()
        lease = await self._read(leases)
        # The holder of a deleted Lease may still be acting, so the last record seen stands until it expires.
        if lease and lease["spec"] != self._seen:
            self._seen, self._seen_at = lease["spec"], self._clock()
        if self._is_taken(at=asked):
            await self._stand_by(leases, lease)
            return
        until, spec = self._clock() + self._lease.right_to_act, self._claim()
        if lease:
            await leases.update(lease, spec)
        else:
            await leases.create(self._lease.namespace, self._lease.name, spec)
        self._seen, self._following = spec, None
        if not (self.leadership and self.leadership.extend(until)):
            log.info("leading as %s, with the Lease %s", self._presence.identity, self._lease)
            self.leadership = Leadership(until, self._clock)

    def _is_taken(self, at: float) -> bool:
        holder = _holder(self._seen)
        if holder in ("", self._presence.identity) or self._presence.has_outlived(holder):
            return False
        return bool(at < self._seen_at + self._seen.get("leaseDurationSeconds", self._lease.duration))

    async def _stand_by(self, leases: Leases, lease: Body | None) -> None:
        if self.leadership:
            self.leadership.end()
        if lease and not self.has_joined:
            # A missing permission must show now, and not on the day that the leader dies.
            with suppress(Conflict, Gone):
                await leases.update(lease, lease["spec"], dry_run=True)
        if self._following != (holder := _holder(self._seen)):
            self._following = holder
            log.info("standing by: %s holds the Lease %s", holder, self._lease)

    def _claim(self) -> Body:
        now = f"{utc_now():%Y-%m-%dT%H:%M:%S.%fZ}"
        spec = self._seen | {"renewTime": now, "leaseDurationSeconds": math.ceil(self._lease.duration)}
        if _holder(spec) != self._presence.identity:
            transitions = self._seen.get("leaseTransitions", -1) + 1
            spec |= {"holderIdentity": self._presence.identity, "acquireTime": now, "leaseTransitions": transitions}
        return spec

    def _report(self, error: Exception) -> None:
        namespace, remedy = self._lease.namespace, None
        if isinstance(error, Refused):
            remedy = f"Grant get, create and update on leases.coordination.k8s.io in the namespace {namespace}"
        elif isinstance(error, Gone):
            remedy = f"Create the namespace {namespace}"
        problem = f"Can't use the Lease {self._lease}."
        if remedy:
            problem += f" {remedy}, or choose another with --lease-namespace."
        problem += f" The API server: {_describe(error)}"
        if remedy and not self.has_joined:
            raise StartupError(problem) from error
        if not self._is_failing:
            log.warning("%s", problem)
        self._is_failing = True


def _holder(spec: Body) -> str:
    return spec.get("holderIdentity") or ""


def _describe(error: Exception) -> str:
    return error.explanation if isinstance(error, ClusterError) else "no answer in time"
