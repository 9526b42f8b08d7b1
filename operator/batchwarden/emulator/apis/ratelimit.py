"""Limits on requests per minute."""

from typing import Literal

import grpc

from batchwarden.emulator.conditions import Conditions
from batchwarden.emulator.errors import ApiError
from batchwarden.emulator.names import project_number

RequestKind = Literal["reads", "mutations"]


class RateLimiter:
    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._windows: dict[tuple[str, ...], tuple[float, int]] = {}

    def admit(self, kind: RequestKind, project: str, region: str, now: float) -> None:
        if not self._take((kind, project, region), getattr(self._conditions.world.rate_limits, kind), now):
            raise _exceeded("batch", f"API {kind}", "per minute per region", project)

    def admit_log_read(self, project: str, now: float) -> None:
        if not self._take(("logs", project), self._conditions.world.rate_limits.log_reads, now):
            raise _exceeded("logging", "Read requests", "per minute", project)

    def _take(self, key: tuple[str, ...], limit: int, now: float) -> bool:
        start, used = self._windows.get(key, (now, 0))
        if now >= start + self._conditions.scaled(60):
            start, used = now, 0
        if used < limit:
            self._windows[key] = (start, used + 1)
        return used < limit


def _exceeded(service: str, metric: str, period: str, project: str) -> ApiError:
    return ApiError(
        grpc.StatusCode.RESOURCE_EXHAUSTED,
        f"Quota exceeded for quota metric '{metric}' and limit '{metric} {period}' "
        f"of service '{service}.googleapis.com' for consumer 'project_number:{project_number(project)}'.",
    )
