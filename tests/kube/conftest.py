import asyncio
import os
from contextlib import asynccontextmanager, closing

import aiohttp
import pytest
import yaml

from batchwarden.kube.client import open_session
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.credentials import Credentials
from batchwarden.kube.errors import ClusterError
from batchwarden.kube.session import Session
from batchwarden.sandbox.certificates import write_certificates
from tests.kube.servers import api_server


@pytest.fixture
def certificates(tmp_path):
    return write_certificates(tmp_path)


@pytest.fixture
def server(certificates):
    with api_server(certificates) as server:
        yield server


@pytest.fixture(autouse=True)
def _bare_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("KUBERNETES_"):
            monkeypatch.delenv(name)


@pytest.fixture
def configure(server, tmp_path, monkeypatch):
    """Writes the kubeconfig, whose paths are relative to its own folder."""

    def configure(user=None, cluster=None):
        usual = {"server": f"https://127.0.0.1:{server.server_port}", "certificate-authority": "loopback.crt"}
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": usual | (cluster or {})}],
            "users": [{"name": "u", "user": user or {"token": "t"}}],
        }
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
        return tmp_path / "config"

    configure()
    return configure


@asynccontextmanager
async def as_the_operator():
    async with Cluster.connect() as cluster:
        yield cluster.list_classes


@asynccontextmanager
async def as_kopf():
    """Logs in again after a 401, as kopf does."""
    credentials = Credentials()
    session, server = await open_session(credentials)

    async def call():
        nonlocal session
        try:
            for _ in range(2):
                async with session.get(server) as response:
                    if response.status != 401:
                        return (await response.json())["items"]
                await session.close()
                session, _ = await open_session(credentials)
        except aiohttp.ClientError as error:
            raise ClusterError(str(error)) from error
        raise ClusterError("refused", 401)

    try:
        yield call
    finally:
        await session.close()


@asynccontextmanager
async def as_the_plugin():
    with closing(Session(None, None, "test")) as session:
        yield lambda: asyncio.to_thread(session.names, "/")


@pytest.fixture(params=[as_the_operator, as_kopf, as_the_plugin])
def connect(request, configure):
    """Each way to the API server. Yields a function that lists something, and finds nothing."""
    return request.param


@pytest.fixture
def call_once(connect):
    async def call_once():
        async with connect() as call:
            assert await call() == []

    return call_once
