"""No test waits for a time to come: each creates its schedule with a cursor in the past, as after an outage."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from pydantic import ValidationError

from batchwarden.api import CANCEL_ANNOTATION, CRON_KIND, CRON_PLURAL, GROUP
from batchwarden.api.crd import RESOURCES
from batchwarden.api.cron import CronBatchJobSpec
from batchwarden.kube.errors import ClusterError
from batchwarden.policy.cron.children import child_manifest, child_name
from batchwarden.policy.deadlines import timestamp
from batchwarden.sandbox.api_client import collection_path
from tests.deploy.programs import operator_role
from tests.e2e.harness import eventually
from tests.support.manifests import exits, job_spec, manifest

NOW = datetime.now(UTC).replace(second=0, microsecond=0)


def daily(hours_ago):
    return f"{NOW - timedelta(hours=hours_ago):%M %H} * * *"


def cron_spec(**fields):
    return {"schedule": daily(2), "jobTemplate": {"spec": job_spec()}} | fields


def with_task(**fields):
    return cron_spec(jobTemplate={"spec": job_spec(task={"script": "true"} | fields)})


class Cron:
    def __init__(self, tenant):
        self.tenant, self.api = tenant, tenant.api
        self.path = f"{collection_path(CRON_KIND, tenant.name)}/cron"

    def apply(self, **fields):
        return self.api.apply(manifest(CRON_KIND, "cron", cron_spec(**fields), namespace=self.tenant.name))

    def get(self):
        return self.api.request("GET", self.path)

    def wait(self, **expected):
        def reached():
            cron = self.get()
            wanted = expected | {"observedGeneration": cron["metadata"]["generation"]}
            return wanted.items() <= cron["status"].items() and cron["status"]

        return eventually(reached, lambda: self.get()["status"])

    def rewind(self, time=NOW - timedelta(days=400)):
        self.wait()
        patch = {"status": {"cursor": {"time": timestamp(time)}}}
        self.api.request("PATCH", f"{self.path}/status", patch, "application/merge-patch+json")

    def child(self, hours_ago):
        return child_name(self.get(), NOW - timedelta(hours=hours_ago))


@pytest.fixture
def cron(tenant):
    yield Cron(tenant)
    tenant.api.request("DELETE", collection_path(CRON_KIND, tenant.name))


def holding(status):
    return [condition["type"] for condition in status["conditions"] if condition["status"] == "True"]


def test_the_example_runs_only_its_newest_missed_time(cron, tenant, pytestconfig):
    spec = yaml.safe_load((pytestconfig.rootpath / "examples" / "nightly.yaml").read_text())["spec"]
    assert holding(cron.apply(**spec)["status"]) == ["Reconciling"]
    assert holding(cron.wait(reason="Scheduled")) == ["Ready"]
    cron.apply(**spec | {"schedule": daily(2), "timeZone": "UTC"})  # within its deadline, whatever the hour
    cron.rewind()
    status = eventually(lambda: "lastSuccessfulTime" in (status := cron.wait()) and status)

    (record,) = tenant.batch_jobs()
    time = status["lastScheduleTime"]
    assert [time, status["nextScheduleTime"]] == [timestamp(NOW + timedelta(hours=hours)) for hours in (-2, 22)]
    assert record.request.job.task_groups[0].task_spec.environment.variables["SCHEDULED_TIME"] == time
    (job,) = tenant.api.request("GET", tenant.jobs_path)["items"]
    assert job["metadata"]["annotations"] == {"batchwarden.dev/scheduled-time": time}
    assert [owner["uid"] for owner in job["metadata"]["ownerReferences"]] == [cron.get()["metadata"]["uid"]]
    eventually(lambda: ("Normal", "JobSucceeded") in tenant.events())
    events = tenant.kubectl("events", "--for=cbjob/cron", "--no-headers").stdout.splitlines()
    assert sorted(line.split()[2] for line in events) == ["JobCreated", "JobSucceeded", "Scheduled"]
    row = tenant.kubectl("get", "cbjob", "--no-headers").stdout.split()
    assert (row[6:9], row[10]) == (["UTC", "Scheduled", "0"], status["nextScheduleTime"])


def test_a_late_duplicate_of_a_deleted_job_never_runs(cron, tenant):
    cron.apply(successfulJobsHistoryLimit=0)
    cron.rewind()
    eventually(lambda: "lastSuccessfulTime" in cron.wait() and not tenant.exists(cron.child(2)))
    settled = cron.get()

    # What an operator sends on thawing, if it froze just before its request.
    tenant.api.request("POST", tenant.jobs_path, child_manifest(settled, NOW - timedelta(hours=2)))
    eventually(lambda: not tenant.exists(cron.child(2)))
    assert (len(tenant.batch_jobs()), cron.get()) == (1, settled)

    # Nor does one with no parent left to delete it.
    tenant.api.request("DELETE", cron.path)
    stray = tenant.api.request("POST", tenant.jobs_path, child_manifest(settled, NOW))
    tenant.apply("later")
    tenant.wait("later", phase="Succeeded")
    assert tenant.get(stray["metadata"]["name"]) == stray


@pytest.mark.parametrize(("policy", "reason"), [("Forbid", "WaitingForPrevious"), ("Replace", "Replacing")])
def test_runs_never_overlap(cron, tenant, policy, reason):
    tenant.set_world(jobs=[exits(0, after="never")])
    cron.apply(concurrencyPolicy=policy)
    cron.rewind()
    old, new = cron.child(2), cron.child(1)
    run = tenant.wait(old, phase="Running")["run"]
    tenant.patch({"metadata": {"labels": None}}, old)
    stop = tenant.pause("CancelJob")

    cron.apply(concurrencyPolicy=policy, schedule=daily(1), jobTemplate={"spec": job_spec(task={"script": "new"})})
    cron.rewind(NOW - timedelta(hours=2))
    assert old in cron.wait(reason=reason)["message"]
    if policy == "Replace":
        tenant.wait(old, phase="Stopping")
    tenant.let_polls_pass(2)
    assert not tenant.exists(new)
    assert tenant.get(old)["metadata"]["annotations"].get(CANCEL_ANNOTATION) == (run if policy == "Replace" else None)

    stop.release()
    if policy == "Forbid":
        tenant.cloud.finish_task(tenant.batch_jobs()[0].name)
    tenant.wait(new, phase="Running")
    first, second = tenant.batch_jobs()
    assert first.ended_at <= second.created_at


def test_a_restored_job_is_taken_back_and_a_stuck_one_shows_in_kubectl_get(cron, tenant):
    fields = {"concurrencyPolicy": "Forbid", "jobTemplate": {"spec": job_spec(dependsOn=[{"name": "misspelt"}])}}
    schedule = cron.apply(**fields)
    restored = child_manifest(schedule, NOW - timedelta(hours=26))  # the backup caught it while it was held
    del restored["metadata"]["ownerReferences"]
    restored["metadata"]["labels"]["velero.io/restore-name"] = "monday"
    name = tenant.api.request("POST", tenant.jobs_path, restored)["metadata"]["name"]
    (owner,) = eventually(lambda: tenant.get(name)["metadata"].get("ownerReferences"))
    assert owner["uid"] == schedule["metadata"]["uid"]
    cron.wait(activeCount=1)
    cron.rewind()
    status = cron.wait(heldUpBy=f"{name} (DependencyNotFound)")
    assert (holding(status), "misspelt" in status["message"]) == (["Stalled"], True)
    assert status["heldUpBy"] in tenant.kubectl("get", "cbjob").stdout
    tenant.patch({"spec": {"timeouts": {"wait": "1s"}}}, name)
    assert "misspelt" in tenant.wait(name, reason="WaitDeadlineExceeded")["message"]
    assert holding(cron.wait(lastScheduleTime=timestamp(NOW - timedelta(hours=2)))) == ["Ready"]


def test_what_keeps_jobs_from_being_created_is_stalled_until_mended(cron, tenant):
    for fields, reason, words in [
        ({"timeZone": "Paris"}, "InvalidSpec", "such as Europe/Paris"),
        ({"jobTemplate": {"metadata": {"labels": {"a": "b c"}}, "spec": job_spec()}}, "JobRefused", '"b c"'),
    ]:
        cron.apply(**fields)
        status = cron.wait(reason=reason)
        assert (holding(status), words in status["message"]) == (["Stalled"], True), status
    cron.apply()
    stranger = tenant.apply(cron.child(2))
    cron.rewind()
    cron.wait(reason="NameTaken")
    tenant.wait(cron.child(2), phase="Succeeded")
    assert "ownerReferences" not in tenant.get(cron.child(2))["metadata"]
    tenant.delete(cron.child(2))
    cron.wait(reason="Scheduled", lastScheduleTime=timestamp(NOW - timedelta(hours=2)))
    assert tenant.get(cron.child(2))["metadata"]["uid"] != stranger["metadata"]["uid"]


def test_without_its_role_or_crd_the_operator_says_what_to_do_and_runs_jobs(box, operators, cron, tenant):
    role = operator_role(tenant.name)
    tenant.kubectl("apply", "-f", "-", stdin=json.dumps(role).replace(CRON_PLURAL, "others"))
    tenant.kubectl("create", "serviceaccount", "operator")
    binding = [f"--clusterrole={tenant.name}", f"--serviceaccount={tenant.name}:operator"]
    tenant.kubectl("create", "clusterrolebinding", tenant.name, *binding)
    kubeconfig = box.folder / "before-schedules"
    box.control_plane.write_kubeconfig(kubeconfig, tenant.kubectl("create", "token", "operator").stdout.strip())
    operators.kill()
    try:
        tenant.kubectl("delete", "crd", f"{CRON_PLURAL}.{GROUP}")
        operator = operators.start(f"--namespace={tenant.name}", kubeconfig=kubeconfig)
        eventually(lambda: "may not get cronbatchjobs" in operator.output(), operator.output)
        tenant.apply()
        tenant.wait(phase="Succeeded")
        tenant.kubectl("apply", "-f", "-", stdin=json.dumps(role))
        eventually(lambda: "batchwarden crds | kubectl apply" in operator.output(), operator.output)
    finally:
        box.control_plane.install_crds()

    tenant.api.apply(manifest(CRON_KIND, "elsewhere", cron_spec()))
    cron.apply(successfulJobsHistoryLimit=0)
    cron.rewind()
    eventually(lambda: "lastSuccessfulTime" in cron.wait() and not tenant.exists(cron.child(2)))
    elsewhere = f"{collection_path(CRON_KIND)}/elsewhere"
    assert tenant.api.request("GET", elsewhere)["status"]["reason"] == "NotObserved"
    tenant.api.request("DELETE", elsewhere)


CLASH = [{"name": "SCHEDULED_TIME", "value": "now"}]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        *((cron_spec(schedule=text), "five fields") for text in ("0 0 0 * * *", "@every 1h", "TZ=UTC 0 0 * *", "")),
        *((cron_spec(startingDeadline=text), "10s or more") for text in ("0s", "0h0m9s", "0d")),
        (cron_spec(startingDeadline=600), "such as 90s"),
        (with_task(env=CLASH), "given SCHEDULED_TIME already"),
        (cron_spec(jobTemplate={"spec": {"task": {"steps": [{"script": "a", "env": CLASH}]}}}), "already"),
        (with_task(env=[{"name": f"V{n}"} for n in range(200)]), "at most 199"),
        (with_task(memory="16GB"), "such as 512Mi"),
    ],
)
def test_the_api_server_and_the_model_refuse_in_the_same_words(box, spec, words):
    with pytest.raises(ClusterError, match=words):
        box.control_plane.api.apply(manifest(CRON_KIND, "probe", spec), dry_run=True)
    with pytest.raises(ValidationError, match=words):
        CronBatchJobSpec.model_validate(spec)


def test_the_longest_name_and_env_leave_room_for_a_child(box):
    api, spec = box.control_plane.api, with_task(env=[{"name": f"V{n}"} for n in range(199)])
    names = ["n" * 63, "n" * 64, "n" * 253, "n" * 53 + "." + "n" * 199]
    crons = [api.apply(manifest(CRON_KIND, name, spec), dry_run=True) for name in names]
    children = [api.apply(child_manifest(cron, NOW), dry_run=True) for cron in crons]
    assert len({child["metadata"]["name"] for child in children}) == len(names)
    assert {len(child["spec"]["task"]["env"]) for child in children} == {200}


def test_the_template_has_every_field_of_a_job_and_no_default_or_rule_against_change():
    specs = {resource.kind: resource.schema()["properties"]["spec"] for resource in RESOURCES}
    template = specs[CRON_KIND]["properties"]["jobTemplate"]["properties"]["spec"]
    assert template["properties"].keys() == specs["BatchJob"]["properties"].keys()
    against_change = re.compile(r"oldSelf(?!\.(hasValue|value)\(\))")  # those two only spare stored objects
    assert against_change.search(json.dumps(specs["BatchJob"]))
    assert not against_change.search(json.dumps(specs[CRON_KIND]))
    assert '"default":' not in json.dumps(specs[CRON_KIND])
