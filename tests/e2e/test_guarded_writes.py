import pytest

from batchwarden.api import JOB_KIND
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.errors import Conflict, Gone
from tests.support.manifests import job_spec, manifest


async def test_a_job_is_deleted_only_as_it_was_read(box, operators, monkeypatch):
    operators.kill()
    monkeypatch.setenv("KUBECONFIG", str(box.control_plane.kubeconfig))
    api = box.control_plane.api
    first = api.apply(manifest(JOB_KIND, "guarded", job_spec()))
    edited = api.apply(manifest(JOB_KIND, "guarded", job_spec(cancel=True)))
    async with Cluster.connect() as cluster:
        with pytest.raises(Conflict):
            await cluster.delete_job(first)
        with pytest.raises(Conflict):
            await cluster.delete_job({"metadata": edited["metadata"] | {"uid": "another"}})
        await cluster.delete_job(edited)
        with pytest.raises(Gone):
            await cluster.delete_job(edited)
