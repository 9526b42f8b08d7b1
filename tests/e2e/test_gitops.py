"""What kubectl, Argo CD, Flux and Argo Workflows make of real objects in every phase."""

import re
from contextlib import suppress
from typing import get_args
from urllib.parse import quote

import pytest
from pydantic import TypeAdapter, ValidationError

from batchwarden.api import CANCEL_ANNOTATION, CRON_KIND, FINALIZER
from batchwarden.api.base import SpecModel
from batchwarden.api.cron import CronBatchJobSpec
from batchwarden.api.vocabulary import Phase, Reason
from batchwarden.kube.errors import ClusterError
from batchwarden.sandbox.api_client import collection_path
from tests.deploy import argo_cd
from tests.deploy.programs import DEPLOY, documents, run
from tests.e2e.harness import Tenant, eventually
from tests.support.manifests import exits, job_spec, manifest, quota_event, stuck

SPECS = {
    "no-class": {"className": "missing"},
    "backing-off": {"retry": {"failures": 1, "backoff": {"initial": "10m"}}},
    "dependent": {"dependsOn": [{"name": "running"}]},
    "waiting": {},
    # Written as people write them, which the operator must not tidy.
    "running": {"task": {"script": "true", "cpu": 2, "memory": "4096Mi"}, "timeouts": {"total": "90m"}, "retry": {}},
    "stopping": {},
    "suspended": {"suspend": True},
    "succeeded": {},
    "failed": {},
    "cancelled": {"cancel": True},
}
WITH_EMPTY_ENTRIES = {
    "machines": [{"provisioning": "Spot", "bootDisk": {}}, {}],
    "task": {"image": "busybox", "steps": [{}, {"script": "true"}]},
}
HALT = {"cancel", "suspend"}
VERDICTS = {
    # Argo CD's health and actions, Flux's long-jobs check, and a workflow's step.
    "unseen": ("Progressing", {"suspend"}, "InProgress", None),
    "no-class": ("Progressing", HALT, "InProgress", None),
    "backing-off": ("Progressing", HALT, "Current", None),
    "dependent": ("Progressing", HALT, "Current", None),
    "waiting": ("Progressing", HALT, "Current", None),
    "running": ("Progressing", HALT, "Current", None),
    "stopping": ("Progressing", set(), "InProgress", None),
    "suspended": ("Suspended", {"cancel", "resume"}, "Current", None),
    "succeeded": ("Healthy", set(), "Current", "success"),
    "failed": ("Degraded", set(), "Failed", "failure"),
    "cancelled": ("Degraded", set(), "Failed", "failure"),
}


def kubectl(tenant, *args, specs=SPECS, **options):
    listed = {"apiVersion": "v1", "kind": "List", "items": [tenant.manifest(name, **specs[name]) for name in specs]}
    return run("kubectl", *args, "-f", "-", plane=tenant.box.control_plane, stdin=listed, **options)


@pytest.fixture(scope="module")
def team(box, operators):
    operators.start()
    tenant = Tenant(box, operators)
    rules = [exits(1, after="100ms", id=f"{name}-*") for name in ("backing-off", "failed")]
    rules += [exits(0, after="never", id=f"{name}-*") for name in ("running", "stopping")]
    tenant.set_world(jobs=[*rules, stuck(quota_event(), id="waiting-*")])
    yield tenant
    tenant.api.request("DELETE", collection_path(CRON_KIND, tenant.name))
    tenant.close()


@pytest.fixture(scope="module")
def jobs(team):
    """One that stays in each phase."""
    kubectl(team, "apply", "--server-side")
    run_id = team.wait("stopping", phase="Running")["run"]
    team.pause("CancelJob", lambda request: "/stopping-" in request.name)
    team.patch({"metadata": {"annotations": {CANCEL_ANNOTATION: run_id}}}, "stopping")
    for name, reason in [("no-class", "ClassNotFound"), ("backing-off", "BackingOff"), ("waiting", "QuotaExceeded")]:
        team.wait(name, reason=reason)
    team.wait("dependent", phase="Pending", observedGeneration=1)
    for name in ("running", "stopping", "suspended", "succeeded", "failed", "cancelled"):
        team.wait(name, phase=name.title())
    found = {name: team.get(name) for name in SPECS} | {"unseen": team.recorder.versions["running"][0]}
    assert {job["status"]["phase"] for job in found.values()} == set(Phase)
    return found


def story(job):
    status = job["status"]
    attempts = [attempt["job"] for attempt in status["attempts"]]
    return job["metadata"]["generation"], job["spec"], status["run"], status["phase"], attempts


def test_server_side_apply_of_an_unchanged_manifest_shows_no_diff_in_any_phase(team, jobs):
    assert kubectl(team, "diff", "--server-side").stdout == ""
    kubectl(team, "apply", "--server-side")
    for name, spec in SPECS.items():
        assert story(team.get(name)) == story(jobs[name])
        assert team.get(name)["spec"] == job_spec(**spec)
    edited = kubectl(team, "diff", "--server-side", specs={"waiting": {"labels": {"a": "b"}}}, check=False)
    assert (edited.returncode, "+    a: b" in edited.stdout) == (1, True)


def test_kubectl_replace_changes_nothing_in_any_phase(team, jobs):
    before = [(record.name, record.ended_at) for record in team.batch_jobs()]
    kubectl(team, "replace")
    live = ("waiting", "running")
    eventually(lambda: all(team.get(name)["metadata"].get("finalizers") == [FINALIZER] for name in live))
    team.let_polls_pass()
    assert {name: story(team.get(name)) for name in SPECS} == {name: story(jobs[name]) for name in SPECS}
    assert [(record.name, record.ended_at) for record in team.batch_jobs()] == before


@pytest.mark.parametrize("name", VERDICTS)
def test_argo_cd_tells_the_truth_and_offers_what_makes_sense(jobs, name):
    health, actions, *_ = VERDICTS[name]
    assert argo_cd.health(jobs[name]) == {"status": health, "message": jobs[name]["status"]["message"]}
    assert argo_cd.offered(jobs[name]) == actions


def test_argo_cd_does_not_trust_a_status_from_before_an_edit(team):
    team.apply("edited")
    team.wait("edited", phase="Succeeded")
    assert argo_cd.health(team.apply("edited", labels={"a": "b"}))["status"] == "Progressing"


@pytest.mark.parametrize("script", ["return string.len('a')", "return ('a'):len()", "return ipairs({})"])
def test_the_lua_here_really_has_no_library(script):
    assert "attempt to" in argo_cd.lua(script, {}, check=False).stderr


def test_argo_cds_actions_suspend_resume_and_cancel(team):
    team.apply("acted-on", className="not-yet")
    team.wait("acted-on", reason="ClassNotFound")
    for action, phase in [("suspend", "Suspended"), ("resume", "Pending"), ("cancel", "Cancelled")]:
        patch = argo_cd.patch_for(action, team.get("acted-on"))
        team.patch(patch, "acted-on")
        status = team.wait("acted-on", phase=phase)
    assert patch == {"metadata": {"annotations": {CANCEL_ANNOTATION: status["run"]}}}


def test_argo_cds_actions_leave_the_empty_entries_of_lists_as_they_are(tenant):
    def owned_by_git(job):
        return [entry["fieldsV1"] for entry in job["metadata"]["managedFields"] if entry["operation"] == "Apply"]

    tenant.set_world(jobs=[exits(0, after="never")])
    tenant.set_class(defaults={"machines": [{}]})
    applied = tenant.apply(**WITH_EMPTY_ENTRIES, retry={}, dependsOn=[], rerunOnChange=True)
    before = tenant.wait(phase="Running")
    assert before["classTerms"]["defaults"] == {"machines": [{}]}
    for action, suspend in [("suspend", True), ("resume", False), ("cancel", False)]:
        patch = argo_cd.patch_for(action, tenant.get())
        assert "status" not in patch
        tenant.patch(patch)
        assert tenant.get()["spec"] == applied["spec"] | {"suspend": suspend}
    after = tenant.wait(phase="Cancelled")
    assert (after["run"], after["observedGeneration"], len(tenant.batch_jobs())) == (before["run"], 3, 1)
    assert owned_by_git(tenant.get()) == owned_by_git(applied)


def test_machines_and_steps_are_the_only_lists_that_argo_cds_actions_have_to_guard():
    def lists_that_take_an_empty_map(model):
        for name, field in model.model_fields.items():
            for inner in models_in(field.annotation):
                yield from lists_that_take_an_empty_map(inner)
                with suppress(ValidationError):
                    if TypeAdapter(field.annotation).validate_python([{}]):
                        yield name

    def models_in(annotation):
        if isinstance(annotation, type) and issubclass(annotation, SpecModel):
            return [annotation]
        return [model for argument in get_args(annotation) for model in models_in(argument)]

    assert list(lists_that_take_an_empty_map(CronBatchJobSpec)) == ["steps", "machines"]


def test_argo_cd_follows_a_schedule(team):
    path = f"{collection_path(CRON_KIND, team.name)}/yearly"

    def after(patch):
        changed = team.api.request("PATCH", path, patch, "application/merge-patch+json")
        assert argo_cd.health(changed)["status"] == "Progressing"
        return seen(changed)

    def seen(changed):
        generation = changed["metadata"]["generation"]
        eventually(lambda: team.api.request("GET", path)["status"]["observedGeneration"] == generation)
        return team.api.request("GET", path)

    spec = {"schedule": "@yearly", "jobTemplate": {"spec": job_spec(**WITH_EMPTY_ENTRIES)}}
    created = team.api.apply(manifest(CRON_KIND, "yearly", spec, namespace=team.name))
    active = seen(created)
    suspended = after(argo_cd.patch_for("suspend", active))
    resumed = after(argo_cd.patch_for("resume", suspended))
    assert resumed["spec"] == spec | {"suspend": False}
    broken = after({"spec": {"timeZone": "Mars/Olympus"}})
    healths = [argo_cd.health(cron)["status"] for cron in (created, active, suspended, resumed, broken)]
    assert healths == ["Progressing", "Healthy", "Suspended", "Healthy", "Degraded"]
    assert "Mars/Olympus" in argo_cd.health(broken)["message"]
    assert [argo_cd.offered(cron) for cron in (active, suspended)] == [{"suspend"}, {"resume"}]


def test_fluxs_expressions_under_the_api_servers_cel(team, jobs):
    """An admission policy refuses a trial edit of each job, with the verdict that Flux would reach as its message."""
    (kustomization,) = documents((DEPLOY / "flux" / "long-jobs.yaml").read_text())
    (check,) = kustomization["spec"]["healthCheckExprs"]
    assert set(re.findall("'(\\w+)'", str(list(check.values())))) <= {*Phase, *Reason, "BatchJob"}
    verdict = f"({check['failed']}) ? 'Failed' : ({check['current']}) ? 'Current' : 'InProgress'"
    group, version = check["apiVersion"].split("/")
    rule = {"apiGroups": [group], "apiVersions": [version], "resources": ["batchjobs"], "operations": ["UPDATE"]}
    specs = {
        "validatingadmissionpolicies": {
            "matchConstraints": {"resourceRules": [rule], "objectSelector": {"matchLabels": {"ask": "flux"}}},
            "validations": [{"expression": "false", "messageExpression": f"[object.status].map(status, {verdict})[0]"}],
        },
        "validatingadmissionpolicybindings": {"policyName": "flux", "validationActions": ["Deny"]},
    }
    policies = "/apis/admissionregistration.k8s.io/v1"
    for plural, spec in specs.items():
        team.api.request("POST", f"{policies}/{plural}", {"metadata": {"name": "flux"}, "spec": spec})

    def ask(name):
        try:
            team.patch({"metadata": {"labels": {"ask": "flux"}}}, name, "?dryRun=All")
        except ClusterError as refusal:
            return str(refusal).rpartition("denied request: ")[2]

    eventually(lambda: ask("running"))
    assert {name: ask(name) for name in SPECS} == {name: VERDICTS[name][2] for name in SPECS}
    for plural in specs:
        team.api.request("DELETE", f"{policies}/{plural}/flux")


def test_a_workflows_conditions_under_the_api_servers_selectors(team, jobs):
    """Argo Workflows reads them as label selectors, over the object's fields."""
    (workflow,) = documents((DEPLOY / "workflows" / "align.yaml").read_text())
    step, path = workflow["spec"]["templates"][0]["resource"], f"/api/v1/namespaces/{team.name}/configmaps"
    for name, job in jobs.items():
        team.api.request("POST", path, {"metadata": {"name": name, "labels": {"status.phase": job["status"]["phase"]}}})
    for outcome in ("success", "failure"):
        found = team.api.request("GET", f"{path}?labelSelector={quote(step[f'{outcome}Condition'])}")["items"]
        assert {item["metadata"]["name"] for item in found} == {n for n in VERDICTS if VERDICTS[n][3] == outcome}
