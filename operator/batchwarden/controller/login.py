"""kopf's sessions with the API server, made from the credentials that the operator's own calls use."""

import aiohttp
import kopf

from batchwarden.controller.watch_monitor import WatchMonitor
from batchwarden.kube.client import open_session
from batchwarden.kube.credentials import Credentials
from batchwarden.pacing import Pace

_LOGINS_A_SECOND = 0.5


class Login:
    def __init__(self, credentials: Credentials, monitor: WatchMonitor) -> None:
        self._credentials = credentials
        self._monitor = monitor
        self._pace = Pace(_LOGINS_A_SECOND)
        self._session: aiohttp.ClientSession | None = None

    async def new_session(self) -> kopf.AiohttpSession:
        """A new one even if the token is the same: kopf gives up when it is handed a session that was refused."""
        await self._pace.wait()
        self._session, server = await open_session(self._credentials, [self._monitor.observe])
        return kopf.AiohttpSession(server=server, aiohttp_session=self._session)

    async def close(self) -> None:
        """kopf closes the last session itself only if it has used it, and ends in good order."""
        if self._session:
            await self._session.close()
