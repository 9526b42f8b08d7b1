from contextlib import closing

import pytest

from batchwarden.kube.cluster import Cluster
from batchwarden.kube.errors import ClusterError
from batchwarden.kube.session import Session

JOB = {"metadata": {"namespace": "ml", "name": "a", "resourceVersion": "1"}}

pytestmark = pytest.mark.usefixtures("configure")


async def test_the_operator_waits_as_told_and_passes_the_fence_before_each_try(server):
    sent_before_fence = []

    async def fence():
        sent_before_fence.append(len(server.seen))

    server.retry_afters = ["1", "0"]
    async with Cluster.connect(fence) as cluster:
        await cluster.write_status(JOB, {"phase": "Running"})
    first, second, third = server.seen
    assert second.at - first.at >= 1
    assert first.body == second.body == third.body != b""
    assert sent_before_fence == [0, 1, 2]


async def test_the_fence_is_passed_again_after_a_refused_token(server):
    class Deposed(Exception):
        pass

    async def fence():
        if server.seen:
            raise Deposed

    server.accepts = lambda _: False
    async with Cluster.connect(fence) as cluster:
        with pytest.raises(Deposed):
            await cluster.write_status(JOB, {})
    assert len(server.seen) == 1


def test_the_plugin_waits_as_told(server):
    server.retry_afters = ["1"]
    with closing(Session(None, None, "test")) as session:
        session.patch("/", {"spec": {}})
    first, second = server.seen
    assert second.at - first.at >= 1


async def test_endless_throttling_ends_as_an_error(server):
    server.retry_afters = ["0"] * 100
    async with Cluster.connect() as cluster:
        with pytest.raises(ClusterError, match="slow down"):
            await cluster.list_classes()
    assert len(server.seen) == 11
    with closing(Session(None, None, "test")) as session, pytest.raises(ClusterError, match="slow down"):
        session.get("/")
    assert len(server.seen) == 22


@pytest.mark.parametrize(
    ("header", "tries"),
    [("9" * 5000, 2), ("", 1), ("-1", 1), ("Wed, 21 Oct 2026 07:28:00 GMT", 1)],
    ids=["huge", "empty", "negative", "date"],
)
def test_the_waits_stay_within_the_timeout(server, header, tries):
    server.retry_afters = [header] * 3
    with closing(Session(None, None, "test", timeout=1)) as session, pytest.raises(ClusterError, match="slow down"):
        session.get("/")
    assert len(server.seen) == tries
