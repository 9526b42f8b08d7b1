"""Runs the operator's blocking HTTP calls, and counts them."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from batchwarden.gcp.http import RestError
from batchwarden.telemetry.calls import count_call

_Result = TypeVar("_Result")


def in_own_thread(call: Callable[[], _Result]) -> asyncio.Future[_Result]:
    """In the loop's few shared threads, requests that hang would hold up other tenants, DNS and the exit."""
    result: Future[_Result] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(call())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="google", daemon=True).start()
    return asyncio.wrap_future(result)


@contextmanager
def counting(service: str, method: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        status = error.status if isinstance(error, RestError) else 0
        count_call(service, method, str(status or type(error.__cause__ or error).__name__))
        raise
    count_call(service, method)
