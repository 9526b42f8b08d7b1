"""Chooses between a kubeconfig and the pod's service account, and keeps the credentials current."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

from batchwarden.kube.errors import NoCluster, NoContext, PluginFailed
from batchwarden.kube.kubeconfig import Access, Kubeconfig, is_in_pod, pod_access

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10
_HUNG_AFTER_SECONDS = 120


def operator_access(context: str | None) -> Access:
    """From KUBECONFIG if it is set, else the pod's service account, else ~/.kube/config."""
    try:
        if is_in_pod() and not os.environ.get("KUBECONFIG"):
            return pod_access()
        return Kubeconfig().access(context)
    except PluginFailed:
        raise
    except NoCluster as error:
        advice = "Set KUBECONFIG to a kubeconfig file with a current context, or try `batchwarden sandbox`."
        raise NoCluster(f"Can't find a cluster ({error}). {advice}") from error


def user_access(path: str | None, context: str | None) -> Access:
    """As for kubectl, the pod's service account comes last."""
    kubeconfig = Kubeconfig(path)
    if kubeconfig.is_empty and not context and is_in_pod():
        return pod_access()
    try:
        return kubeconfig.access(context)
    except NoContext as lack:
        if known := kubeconfig.context_names:
            raise NoCluster(f"{lack}. Give --context one of: {', '.join(known)}.") from lack
        raise NoCluster(f"{lack}. Set KUBECONFIG or --kubeconfig, or try `batchwarden sandbox`.") from lack


class Credentials:
    """One for the whole process, which any thread's event loop may use.

    It keeps to the context that it read first, so that `kubectl config use-context` can't move a running program.
    """

    def __init__(self, read: Callable[[str | None], Access] = operator_access, first: Access | None = None) -> None:
        self.failure: NoCluster | None = None
        """Why the credentials in use could not be replaced."""
        self._read = read
        self._access = first
        self._reading: Future[Access] | None = None
        self._began = 0.0
        self._lock = threading.Lock()

    async def current(self, *, were_refused: bool = False) -> Access:
        """Reads them again if that is due. If it fails, the old ones may still be good: the server will say."""
        access = self._access
        if access is None:
            return await self.renew()
        if were_refused or time.time() >= access.renew_at:
            try:
                return await self.renew()
            except NoCluster as error:
                if self._access is access:
                    log.warning("the credentials could not be renewed, so the old ones are tried: %s", error)
                    self._access, self.failure = replace(access, renew_at=time.time() + _RETRY_SECONDS), error
        return access

    async def renew(self) -> Access:
        """Calls that overlap share one reading, and so one run of a credential plugin, unless that hangs."""
        with self._lock:
            if self._reading is None or self._reading.done() or time.monotonic() - self._began > _HUNG_AFTER_SECONDS:
                self._reading, self._began = Future(), time.monotonic()
                self._reading.set_running_or_notify_cancel()  # no waiter can cancel it for the others
                # Unlike an executor's thread, a daemon doesn't hold up the exit while a plugin hangs.
                threading.Thread(target=self._read_into, args=(self._reading,), daemon=True).start()
        return await asyncio.wrap_future(self._reading)

    def _read_into(self, reading: Future[Access]) -> None:
        try:
            self._access, self.failure = self._read(self._access.context if self._access else None), None
        except Exception as error:
            reading.set_exception(error)
        else:
            reading.set_result(self._access)
