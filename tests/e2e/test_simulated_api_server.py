"""The simulation's API server is worth only as much as it resembles the real one, so both do the same things here."""

import re
import time

from batchwarden.api import JOB_KIND
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.errors import ClusterError
from batchwarden.sandbox.api_client import collection_path
from tests.e2e.harness import Recorder, eventually
from tests.simulation.api_server import ApiServer, MemoryCluster
from tests.support.manifests import job_spec, manifest

NAMESPACE = "contract"


def essence(body):
    """Less what differs between any two servers."""
    metadata = body["metadata"]
    kept = {key: metadata.get(key) for key in ("name", "namespace", "generation", "finalizers", "annotations")}
    stamps = {key: bool(re.fullmatch(r"[-\d]{10}T[:\d]{8}Z", metadata[key])) for key in metadata if "Timestamp" in key}
    return kept | stamps | {"kind": body["kind"], "spec": body["spec"], "status": body["status"]}


async def exercise(cluster, apply, annotate, delete):
    """Returns what each step came to, and how its uid and resourceVersion compare with those before it."""
    steps, uids, newest = [], [], 0

    def note(what, body):
        nonlocal newest
        uid, version = body["metadata"]["uid"], int(body["metadata"]["resourceVersion"])
        uids.extend({uid} - set(uids))
        steps.append((what, essence(body), uids.index(uid), version > newest))
        newest = max(newest, version)
        return body

    async def attempt(what, call):
        try:
            body = await call
        except ClusterError as error:
            steps.append((what, type(error).__name__))
        else:
            return note(what, body) if body else steps.append((what, "done"))

    def put(what, **spec):
        return note(what, apply(manifest(JOB_KIND, "job", job_spec(**spec), namespace=NAMESPACE)))

    def read(what):
        return attempt(what, cluster.get_job(NAMESPACE, "job"))

    first = put("create")
    status = first["status"] | {"observedGeneration": 1, "warning": "soon replaced"}
    job = await attempt("write the status", cluster.write_status(first, status))
    job = await attempt("write it unchanged", cluster.write_status(job, status))
    job = await attempt("leave a field out", cluster.write_status(job, first["status"]))
    await attempt("write it on an old copy", cluster.write_status(first, status))
    await attempt("add the finalizer to an old copy", cluster.set_finalizer(first, present=True))
    job = await attempt("add the finalizer", cluster.set_finalizer(job, present=True))
    job = await attempt("add it again", cluster.set_finalizer(job, present=True))
    edited = put("edit the spec", suspend=True)
    put("apply the same again", suspend=True)
    await attempt("write the status after an edit", cluster.write_status(job, status))
    job = note("annotate", annotate(edited))
    await attempt("write the status after an annotation", cluster.write_status(edited, status))
    await attempt("delete an old copy", cluster.delete_job(edited))
    await attempt("delete with a finalizer", cluster.delete_job(job))
    job = await read("it lingers")
    delete(job)
    await read("deleting it again changes nothing")
    job = put("edit it meanwhile", cancel=True)
    job = await attempt("write its status meanwhile", cluster.write_status(job, status))
    foreign = job | {"metadata": job["metadata"] | {"finalizers": ["example.com/other"]}}
    await attempt("add a finalizer meanwhile", cluster.set_finalizer(foreign, present=True))
    await attempt("take the finalizer off", cluster.set_finalizer(job, present=False))
    await read("it is gone")
    await attempt("write to what is gone", cluster.write_status(job, status))
    await attempt("delete what is gone", cluster.delete_job(job))
    again = put("create it again")
    await attempt("write to its namesake", cluster.write_status(job, status))
    again = await attempt("add the finalizer to the new one", cluster.set_finalizer(again, present=True))
    again = await attempt("take it off a live object", cluster.set_finalizer(again, present=False))
    steps.append(("list", [essence(job) async for job in cluster.list_jobs(NAMESPACE)]))
    steps.append(("count", await cluster.count_jobs(NAMESPACE)))
    delete(again)
    await read("with no finalizer it goes at once")

    marks = {"labels": {"of": "cron"}, "annotations": {"held": "1", "kept": "1"}}
    child = manifest(JOB_KIND, "job", job_spec(), namespace=NAMESPACE, **marks)
    await cluster.create_job(child, dry_run=True)
    await read("a dry run stores nothing")
    held = await attempt("create it as a schedule does", cluster.create_job(child))
    await attempt("create it twice", cluster.create_job(child))
    job = await attempt("take an annotation off", cluster.annotate_job(held, "held", None))
    await attempt("annotate an old copy", cluster.annotate_job(held, "a", "b"))
    owners = [{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": "1"}]
    await attempt("adopt an old copy", cluster.adopt_job(held, owners))
    job = await attempt("adopt it", cluster.adopt_job(job, owners))
    for selector in ("of", "another"):
        steps.append((selector, [essence(each) async for each in cluster.list_jobs(NAMESPACE, selector=selector)]))
    delete(job)
    return steps


async def test_the_simulated_api_server_behaves_as_the_real_one(box, operators, monkeypatch):
    async def send(method, subject, effect):
        return effect()

    server, events = ApiServer(time.time), []
    server.watchers.append(lambda body, deleted: events.append(body))
    simulated = await exercise(
        MemoryCluster(server, send), server.apply, lambda job: server.annotate(job, "a", "b"), server.delete
    )

    operators.kill()
    monkeypatch.setenv("KUBECONFIG", str(box.control_plane.kubeconfig))
    api, path = box.control_plane.api, f"{collection_path(JOB_KIND, NAMESPACE)}/job"
    api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})

    def annotate(job):
        return api.request("PATCH", path, {"metadata": {"annotations": {"a": "b"}}}, "application/merge-patch+json")

    recorder = Recorder(api, NAMESPACE)
    try:
        async with Cluster.connect() as cluster:
            real = await exercise(cluster, api.apply, annotate, lambda job: api.request("DELETE", path))
        assert simulated == real
        assert {step[1] for step in real if isinstance(step[1], str)} == {"Conflict", "Gone", "Refused", "done"}
        watched = eventually(lambda: len(recorder.versions["job"]) >= len(events) and recorder.versions["job"])
    finally:
        recorder.close()
    assert list(map(essence, events)) == list(map(essence, watched))
    versions = [int(body["metadata"]["resourceVersion"]) for body in watched]
    assert versions == sorted(set(versions))
