"""How long to wait after a 429. The client's own retries cover only reads, and wait without bound."""

_MAX_RETRIES = 10


class Throttling:
    """The waits of one call, which add up to at most `patience` seconds."""

    def __init__(self, patience: float) -> None:
        self._seconds_left = patience
        self._retries_left = _MAX_RETRIES

    def next_wait(self, status: int, retry_after: str) -> float | None:
        """None if the call is not to be tried again. A 429 means that nothing was done, so a write may be."""
        if status != 429 or not retry_after.isdecimal() or self._seconds_left <= 0 or not self._retries_left:
            return None
        wait = min(float(retry_after), self._seconds_left)
        self._seconds_left -= wait
        self._retries_left -= 1
        return wait
