"""The pause before the next attempt."""

import random
from datetime import timedelta

from batchwarden.api.job import Backoff
from batchwarden.api.status import BatchJobStatus

_JITTER = 1.25


def pause(backoff: Backoff, earlier_pauses: int, seed: str) -> timedelta:
    """Doubles from `initial`, plus up to a quarter, and never exceeds `max`.

    The jitter is seeded, so that deciding twice decides the same.
    """
    doubled = backoff.initial.total_seconds() * 2 ** min(earlier_pauses, 40)
    longest = min(doubled * _JITTER, backoff.max.total_seconds())
    return timedelta(seconds=round(random.Random(seed).uniform(longest / _JITTER, longest), 3))


def pause_between_rounds(backoff: Backoff, earlier_rounds: int, seed: str) -> timedelta:
    """No budget bounds these, so `backoff: {initial: 0s}` must not make them a tight loop."""
    bounded = backoff.model_copy(update={key: max(value, timedelta(seconds=1)) for key, value in backoff})
    return pause(bounded, earlier_rounds, seed)


def is_pause_after_failure(status: BatchJobStatus) -> bool:
    """As opposed to one after a round through the candidates, which counts as waiting."""
    last = status.last_attempt
    follows_a_round = status.waiting is not None and status.waiting.resubmissions > 0
    return bool(status.retry_time and last and (last.charged_to or (last.array and not follows_a_round)))
