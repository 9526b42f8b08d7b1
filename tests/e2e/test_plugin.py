"""The commands that talk to a cluster, with the operator as a process."""

import json
import os
import subprocess

import pytest
import yaml

from batchwarden.api import CRON_KIND
from batchwarden.sandbox.api_client import collection_path
from tests.e2e.harness import NO_BACKOFF, eventually
from tests.support.commands import answer, invoke
from tests.support.conventions import indexes_of
from tests.support.manifests import exits, job_spec, manifest, types
from tests.support.plugin import install_scripts, read_until, started

FOR_EVER = {"jobs": [exits(0, after="never") | {"log": []}]}


@pytest.fixture
def user(tenant, tmp_path, monkeypatch):
    """A kubeconfig whose context is in the tenant's namespace."""
    config = yaml.safe_load(tenant.box.control_plane.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = tenant.name
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("GOOGLE_API_EMULATOR_HOST", tenant.emulator.api_address)
    return tenant


def apply_as_flux(tenant, body):
    path = f"{collection_path(body['kind'], tenant.name)}/{body['metadata']['name']}"
    query = "fieldManager=kustomize-controller&force=true"
    return tenant.api.request("PATCH", f"{path}?{query}", body, "application/apply-patch+yaml")


def test_through_kubectl(user, tmp_path):
    install_scripts(tmp_path)
    env = os.environ | {
        "PATH": f"{tmp_path}{os.pathsep}{user.box.control_plane.binaries}{os.pathsep}{os.environ['PATH']}"
    }

    def kubectl(*args):
        return subprocess.run(["kubectl", *args], env=env | {"HOME": str(tmp_path)}, capture_output=True, text=True)

    user.set_world(regions={"us-central1": {"quotas": {"N2_CPUS": 0}}})
    user.apply("short", machines=types("n2-standard-4"))
    user.apply("fine", machines=types("e2-standard-4"))
    waited = kubectl("batchjob", "-n", user.name, "wait", "bjob/short", "fine")
    assert waited.returncode == 1, waited.stderr
    assert "short  Failed (QuotaTooLow)" in waited.stdout
    assert "fine   Succeeded" in waited.stdout
    assert "\x1b" not in waited.stdout
    assert kubectl("__complete", "batchjob", "why", "sh").stdout.split() == ["short", ":4"]

    assert f"/quotas?project={user.name}\n" in invoke("why", "short").stdout
    assert [line.split()[:3] for line in invoke("why").stdout.splitlines()[1:]] == [["short", "Failed", "QuotaTooLow"]]
    assert [user.name, "short"] in [line.split()[:2] for line in invoke("why", "-A", "-n", "x").stdout.splitlines()]
    assert invoke("wait", "fine").exit_code == 0
    assert "nothing to rerun" in invoke("rerun", "fine", "--failed").stderr
    assert "has already ended as Succeeded" in invoke("cancel", "fine").stdout
    assert "No task of short has started" in invoke("logs", "short", "-f").stderr


def test_suspend_and_cancel_outlast_the_next_apply(user):
    user.set_world(**FOR_EVER)
    user.set_class(hold=True)
    job = user.manifest(runId="a")
    template = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job_spec()}}
    cron = manifest(CRON_KIND, "nightly", template, namespace=user.name)
    for body in (job, cron):
        apply_as_flux(user, body)

    assert invoke("suspend", "job", "cbjob/nightly").stdout.splitlines() == [
        "batchjob.batchwarden.dev/job suspended",
        "cronbatchjob.batchwarden.dev/nightly suspended",
    ]
    assert [apply_as_flux(user, body)["spec"]["suspend"] for body in (job, cron)] == [True, True]
    user.wait(phase="Suspended")
    user.set_class()
    done = invoke("resume", "absent", "cbjob/nightly", "job")
    assert (done.exit_code, done.stdout.count("resumed"), '"absent" not found' in done.stderr) == (4, 2, True)
    assert apply_as_flux(user, cron)["spec"] == template
    user.api.request("DELETE", collection_path(CRON_KIND, user.name))
    run = user.wait(phase="Running")["run"]
    refused = invoke("rerun", "job")
    assert (refused.exit_code, "would run twice" in refused.stderr) == (1, True)

    assert answer("cancel", "job")["items"] == [{"kind": "BatchJob", "name": "job", "changed": True, "error": None}]
    kept = apply_as_flux(user, job)["metadata"]
    assert kept["annotations"]["batchwarden.dev/cancel"] == run
    assert [entry["manager"] for entry in kept["managedFields"] if "dev/cancel" in str(entry)] == ["batchwarden-cli"]
    user.wait(phase="Cancelled")

    # A later run is not affected. It can be cancelled while the status is still about the one before.
    apply_as_flux(user, user.manifest(runId="b"))
    eventually(lambda: user.get()["status"]["phase"] == "Running")
    user.cloud.hold_cancels()
    apply_as_flux(user, user.manifest(runId="c"))
    eventually(lambda: user.get()["status"]["reason"] == "Superseded")
    assert invoke("cancel", "job").exit_code == 0
    user.cloud.release_cancels()
    assert invoke("wait", "job").exit_code == 1
    assert (user.get()["status"]["phase"], len(user.batch_jobs())) == ("Cancelled", 2)


def test_an_arrays_failed_indexes_are_followed_read_and_run_again(user):
    user.set_world(**FOR_EVER, logging={"emptyPages": 0})
    body = user.manifest(array={"count": 4}, retry=NO_BACKOFF | {"failures": 1}, dependsOn=[{"name": "up"}])
    body["metadata"]["labels"] = {"kustomize.toolkit.fluxcd.io/name": "jobs"}
    user.api.apply(body)
    user.apply("up")

    def play(name, attempt, failing=()):
        eventually(lambda: (s := user.get(name)["status"]).get("attempt") == attempt and s["phase"] == "Running")
        record = user.batch_jobs()[-1]
        for position, index in enumerate(indexes_of(record) or [0]):
            user.cloud.add_log(record.name, f"\x1b[2J{index} in {attempt}", position)
            user.cloud.finish_task(record.name, position, 3 * (index in failing))
        return record

    with started("logs", "job", "-f", "--index=3") as follower:
        play("up", 1)
        play("job", 1, failing=[1, 3])
        play("job", 2, failing=[3])
        user.wait(reason="IndexesFailed")
        assert invoke("logs", "job", "--failed").stdout.splitlines() == [r"[3] \x1b[2J3 in 1", r"[3] \x1b[2J3 in 2"]
        assert answer("why", "job")["nextSteps"][-1]["command"] == "kubectl batchjob rerun job --failed"

        user.delete("up")
        assert yaml.safe_load(invoke("rerun", "job", "--failed", "--dry-run").stdout)["spec"]["array"]["indexes"] == "3"
        copy = invoke("rerun", "job", "--failed", "-o", "name").stdout.strip()
        record = play(copy.partition("/")[2], 1)
        assert invoke("wait", copy).exit_code == 0
        again = invoke("rerun", "job", "--dry-run").stderr
        assert f"a copy already, {copy.partition('/')[2]}, which is Succeeded" in again
        assert indexes_of(record) == [3]
        assert record.request.job.task_groups[0].task_spec.environment.variables["TASK_COUNT"] == "4"
        assert json.loads(invoke("logs", copy, "-o", "json").stdout)["index"] == 3

        followed = read_until(follower, "in 2") + follower.stdout.read()
        assert [line for line in followed.splitlines() if "attempt" not in line] == [
            r"[3] \x1b[2J3 in 1",
            r"[3] \x1b[2J3 in 2",
        ]
        assert follower.wait() == 0


def test_a_dependant_is_rerun_only_once_the_copies_cover_every_index(user):
    def finish(name, failing=()):
        job = user.wait(name, phase="Running")["attempts"][0]["job"]
        (record,) = (record for record in user.batch_jobs() if record.name == job)
        for position, index in enumerate(indexes_of(record) or [0]):
            user.cloud.finish_task(job, position, int(index in failing))
        user.wait(name, phase="Failed" if failing else "Succeeded")
        return indexes_of(record)

    user.set_world(**FOR_EVER)
    user.apply("align", array={"count": 4}, task={"script": "echo é \n\techo b\n"})
    user.apply("merge", dependsOn=[{"name": "align"}])
    finish("align", failing=[1, 3])
    user.wait("merge", reason="DependencyFailed")

    printed = invoke("rerun", "align", "--failed", "--name=first", "--dry-run").stdout
    assert "script: |\n      echo é \n      \techo b\n" in printed
    edited = yaml.safe_load(printed)
    edited["spec"]["array"]["indexes"] = "1"
    user.api.apply(edited)
    assert finish("first") == [1]
    refused = invoke("rerun", "merge")
    assert (refused.exit_code, "its index 3." in refused.stderr) == (1, True), refused.stderr
    assert "(3):" in answer("why", "align")["nextSteps"][-1]["text"]

    assert "runs only 3. The rest is done by first." in invoke("rerun", "align", "--failed", "--name=second").stderr
    again = invoke("rerun", "align", "--failed")
    assert (again.exit_code, again.stdout, "nothing to rerun" in again.stderr) == (0, "", True)
    assert "Nothing to rerun" in invoke("why").stdout
    user.delete("align")
    eventually(lambda: invoke("why", "align").exit_code == 4)
    assert "It waits for first, second." in invoke("rerun", "merge", "--name=merged").stderr
    user.wait("merged", reason="WaitingForDependency")
    assert finish("second") == [3]
    finish("merged")


def test_conformance_takes_its_class_from_the_cluster(user, monkeypatch):
    monkeypatch.setenv("BATCH_EMULATOR_HOST", user.emulator.address)
    assert f"in project {user.name} and" in invoke("conformance", "--class", user.name).stderr
    assert user.name in invoke("conformance", "--class", "no-such-class").stderr.partition("The cluster has:")[2]
