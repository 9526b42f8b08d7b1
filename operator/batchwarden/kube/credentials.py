"""The operator's credentials: from KUBECONFIG if it is set, else the pod's service account, else ~/.kube/config."""

import asyncio
import logging
import os
import threading
import time
from concurrent.futures import Future
from dataclasses import replace

from batchwarden.kube.access import Access
from batchwarden.kube.errors import NoCluster
from batchwarden.kube.exec_plugin import PluginFailed
from batchwarden.kube.kubeconfig import Kubeconfig, is_in_pod, pod_access

log = logging.getLogger(__name__)

_ADVICE = "Set KUBECONFIG to a kubeconfig file with a current context, or try `batchwarden sandbox`."
_READ_PATIENCE_SECONDS = 120
_RETRY_SECONDS = 10


class Credentials:
    """One for the whole process, which any thread's event loop may use.

    It keeps to the context that it read first, so that `kubectl config use-context` can't move a running operator.
    """

    def __init__(self) -> None:
        self._access: Access | None = None
        self._reading: Future[Access] | None = None
        self._give_up_at = 0.0
        self._lock = threading.Lock()

    async def current(self) -> Access:
        """Reads them again if that is due. If it fails, the old ones may still be good: the server will say."""
        access = self._access
        if access is None:
            return await self.renew()
        if not access.is_stale:
            return access
        try:
            return await self.renew()
        except NoCluster as error:
            if self._access is access:
                log.warning("the credentials could not be renewed, so the old ones are tried: %s", error)
                self._access = replace(access, renew_at=time.time() + _RETRY_SECONDS)
            return access

    async def renew(self) -> Access:
        """Calls that overlap share one reading, and so one run of a credential plugin."""
        with self._lock:
            if self._reading is None or self._reading.done() or time.monotonic() >= self._give_up_at:
                self._reading, self._give_up_at = Future(), time.monotonic() + _READ_PATIENCE_SECONDS
                self._reading.set_running_or_notify_cancel()  # no waiter can cancel it for the others
                # Unlike an executor's thread, a daemon doesn't hold up the exit while a plugin hangs.
                threading.Thread(target=self._read_into, args=(self._reading,), daemon=True).start()
            reading, seconds_left = self._reading, self._give_up_at - time.monotonic()
        try:
            async with asyncio.timeout(seconds_left):
                return await asyncio.wrap_future(reading)
        except TimeoutError:
            raise NoCluster(f"the kubeconfig's credential plugin gave no answer in {_READ_PATIENCE_SECONDS}s") from None

    def _read_into(self, reading: Future[Access]) -> None:
        try:
            self._access = _read(self._access.context if self._access else None)
        except Exception as error:
            reading.set_exception(error)
        else:
            reading.set_result(self._access)


def _read(context: str | None) -> Access:
    try:
        if is_in_pod() and not os.environ.get("KUBECONFIG"):
            return pod_access()
        return Kubeconfig().access(context)
    except PluginFailed:
        raise
    except NoCluster as error:
        raise NoCluster(f"Can't find a cluster ({error}). {_ADVICE}") from error
