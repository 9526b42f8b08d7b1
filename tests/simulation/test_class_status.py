"""A class's status, kept by the whole controller on virtual time."""

import asyncio
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import grpc
import pytest
from google.auth.exceptions import DefaultCredentialsError, RefreshError, TransportError

from batchwarden.api import CLASS_KIND
from batchwarden.api.class_status import BatchJobClassStatus, ClassFault, InstallationStatus
from batchwarden.controller.operator import Operator, Settings
from batchwarden.emulator.errors import ApiError
from batchwarden.emulator.messages import ListJobsResponse
from batchwarden.emulator.world import World
from batchwarden.gcp.batch import BatchGateway
from batchwarden.gcp.http import RestError
from batchwarden.policy.readiness.summary import with_entry
from tests.simulation.script import Script
from tests.support.manifests import class_spec, manifest

WORLD = {"regions": {"us-central1": {}, "us-east4": {}}}
NOW = datetime(2026, 1, 1, tzinfo=UTC)


class Classes(Script):
    """Records each check and each version of the class. `refusal` is Batch's answer to a check."""

    def __init__(self):
        super().__init__(WORLD, poll=10)
        self.checks, self.versions, self.refusal = [], [], None
        self.api.watchers.append(lambda body, deleted: body["kind"] == CLASS_KIND and self.versions.append(body))
        list_jobs = self.cloud.list_jobs

        def answer(request):
            if request.page_size == 1:
                self.checks.append(request.parent)
                if self.refusal:
                    raise ApiError(grpc.StatusCode[self.refusal[0]], *self.refusal[1:])
            return list_jobs(request)

        self.cloud.list_jobs = answer

    def after(self, seconds, name="ml"):
        self.run(seconds)
        status = self.api.get(None, name, CLASS_KIND)["status"]
        holds = {each["type"] for each in status["conditions"] if each["status"] == "True"}
        return holds, status["reason"], status["message"]


@pytest.fixture
def sim():
    with Classes() as running:
        yield running


def test_a_sound_class_is_written_once_and_asks_each_region_every_ten_minutes(sim):
    sim.set_class("us-central1", "us-east4")
    assert sim.after(0)[:2] == ({"Reconciling"}, "NotObserved")
    assert sim.after(1790)[:2] == ({"Ready"}, "Verified")
    assert (len(sim.versions), len(sim.checks)) == (2, 6)


@pytest.mark.parametrize(
    ("regions", "fields", "reason", "words"),
    [
        (["us-centrall1"], {}, "RegionNotFound", "no region named us-centrall1; did you mean us-central1?"),
        (["us-east4", "africa-south1"], {}, "RegionWithoutBatch", "not available in africa-south1"),
        ([], {"network": "vpc"}, "InvalidSpec", "a subnetwork for every region"),
        ([], {"defaults": {"machines": [{"regions": ["us-west1"]}]}}, "InvalidSpec", "asks for us-west1"),
        (
            [],
            {"defaults": {"machines": [{"types": ["c3-standard-4"]}]}, "allow": {"machineTypes": ["n2-*"]}},
            "InvalidSpec",
            "c3-standard-4. Add it to spec.allow.machineTypes",
        ),
        ([], {"project": "Not An Id"}, "InvalidSpec", "spec.project: write the project's id"),
    ],
)
def test_a_mistake_says_what_to_write_until_it_is_corrected(sim, regions, fields, reason, words):
    sim.set_class(*regions, **fields)
    holds, shown, message = sim.after(200)
    assert (holds, shown, len(sim.versions)) == ({"Stalled"}, reason, 2)
    assert (words in message, "doctor" in message) == (True, False)
    sim.set_class()
    assert sim.after(5)[:2] == ({"Ready"}, "Verified")


@pytest.mark.parametrize(
    ("refusal", "reason", "words"),
    [
        (
            ("PERMISSION_DENIED", "off", "SERVICE_DISABLED"),
            "ApiDisabled",
            "enable batch.googleapis.com --project acme-ml",
        ),
        (("PERMISSION_DENIED", "unpaid", "BILLING_DISABLED"), "BillingDisabled", "gcloud billing projects link"),
        (("PERMISSION_DENIED", "denied", "CONSUMER_INVALID"), "ProjectNotFound", "spec.project"),
        (("PERMISSION_DENIED", "Permission denied on resource project acme-ml."), "ProjectNotFound", "spec.project"),
        (("PERMISSION_DENIED", "denied"), "AccessDenied", "--role roles/batch.jobsEditor"),
        (("UNAUTHENTICATED", "bad token"), "Unauthenticated", "Workload Identity"),
    ],
)
def test_a_projects_fault_outlasts_an_outage_a_restart_and_an_edit_and_then_clears_by_itself(
    sim, refusal, reason, words
):
    sim.set_class("us-central1", "us-east4")
    sim.refusal = refusal
    failed = sim.after(5)
    assert (*failed[:2], failed[2].count(words)) == ({"Stalled"}, reason, 1)
    assert failed[2].endswith("run: batchwarden doctor --class ml")
    sim.refusal = "UNAVAILABLE", "try later"
    sim.crash(sim.leader)
    assert (sim.after(130), len(sim.versions)) == (failed, 2)
    sim.set_class("us-central1", "us-east4", hold=True)
    assert sim.after(15) == failed
    sim.refusal = None
    assert sim.after(65)[:2] == ({"Ready"}, "Verified")


@pytest.mark.parametrize("world", [{}, {"strict": True}])
@pytest.mark.parametrize("answer", ["refusal", "empty list", "NOT_FOUND", "PERMISSION_DENIED"])
def test_one_misspelt_region_is_named_however_batch_answers_and_jobs_use_the_others(sim, world, answer):
    sim.cloud.set_world(World.model_validate(world))
    list_jobs = sim.cloud.list_jobs

    def list_anywhere(request):
        if answer == "refusal" or not request.parent.endswith("europe-wset4"):
            return list_jobs(request)
        if answer == "empty list":
            return ListJobsResponse()
        raise ApiError(grpc.StatusCode[answer], "No.")

    sim.cloud.list_jobs = list_anywhere
    sim.set_class("europe-wset4", "me-west1")
    message = "Batch has no region named europe-wset4; did you mean europe-west4? Replace it in spec.regions."
    assert sim.after(5) == ({"Stalled"}, "RegionNotFound", message)
    sim.apply("job")
    assert sim.finish("job")["phase"] == "Succeeded"
    assert {version["status"]["message"] for version in sim.versions[1:]} == {message}


@pytest.mark.parametrize(
    ("code", "reason"), [(None, "Verified"), ("PERMISSION_DENIED", "Verified"), ("UNAVAILABLE", "Unverified")]
)
def test_a_region_newer_than_this_release_is_ready_even_if_locations_are_not_listed(sim, code, reason):
    def refuse(request):
        raise ApiError(grpc.StatusCode[code], "No.")

    sim.cloud.set_world(World.model_validate({"regions": {"us-central7": {}}}))
    if code:
        sim.cloud.list_locations = refuse
    sim.set_class("us-central7")
    assert sim.after(30)[:2] == ({"Ready"}, reason)


def test_no_answer_never_makes_a_class_unready(sim):
    sim.refusal = "INTERNAL", "oops"
    sim.set_class()
    assert sim.after(15)[:2] == ({"Ready"}, "Unverified")
    sim.refusal = None
    assert sim.after(65)[:2] == ({"Ready"}, "Verified")
    sim.refusal = "DEADLINE_EXCEEDED", "late"
    assert (sim.after(700)[:2], len(sim.versions)) == (({"Ready"}, "Verified"), 3)


def test_a_region_that_gains_batch_needs_no_new_release(sim):
    sim.set_class("africa-south1")
    assert sim.after(5)[1] == "RegionWithoutBatch"
    sim.cloud.set_world(World.model_validate({"regionsWithoutBatch": []}))
    sim.apply("job")
    assert (sim.finish("job")["phase"], sim.after(0)[1]) == ("Succeeded", "Verified")


def test_a_failed_check_blocks_no_job_and_a_new_status_wakes_none(sim, monkeypatch):
    sim.refusal = "PERMISSION_DENIED", "denied"
    sim.set_class()
    sim.apply("job")
    assert (sim.finish("job")["phase"], sim.after(0)[1]) == ("Succeeded", "AccessDenied")
    monkeypatch.setattr(Operator, "_on_new_classes", lambda *_: pytest.fail("the jobs were woken"))
    sim.refusal = None
    assert sim.after(65)[1] == "Verified"


def test_a_project_that_hangs_delays_no_job_and_no_other_class(sim, monkeypatch):
    probe = BatchGateway.probe

    async def hang_in_one(self, parent, account):
        return await (asyncio.Event().wait() if "acme-ml" in parent else probe(self, parent, account))

    monkeypatch.setattr(BatchGateway, "probe", hang_in_one)
    sim.set_class()
    sim.api.apply(manifest(CLASS_KIND, "other", class_spec(project="acme-other", default=False)))
    sim.apply("job")
    assert (sim.after(4, "other")[1], sim.after(0)[1]) == ("Verified", "NotObserved")
    assert sim.status("job")["attempt"] == 1
    assert sim.after(30)[:2] == ({"Ready"}, "Unverified")


@pytest.mark.parametrize("edited", [{}, {"conditions": [{"type": "Ready"}]}])
def test_a_status_that_is_erased_or_spoilt_comes_back_with_no_new_check(sim, edited):
    sim.set_class()
    sim.run(10)
    sim.api.write_status(sim.versions[-1], edited)
    assert (sim.after(5)[:2], len(sim.checks)) == (({"Ready"}, "Verified"), 1)


def test_an_installation_that_watches_none_of_its_namespaces_has_no_say(sim):
    sim.set_class()
    assert sim.after(5)[1] == "Verified"
    sim.settings = Settings("test", timedelta(seconds=10), namespaces=["elsewhere"])
    sim.crash(sim.leader)
    assert (sim.after(100)[:2], len(sim.checks), len(sim.versions)) == (({"Reconciling"}, "NotObserved"), 1, 3)
    # An operator with the same id, which does watch them, writes the entry again.
    sim.api.write_status(sim.versions[-1], sim.versions[1]["status"])
    assert (sim.after(700)[1], len(sim.versions)) == ("Verified", 4)


def test_two_installations_agree_whoever_writes_first_and_an_old_entry_does_not_count():
    sound = InstallationStatus(name="a", observed_generation=1)
    faulty = InstallationStatus(
        name="b", observed_generation=1, faults=[ClassFault(reason="AccessDenied", message="No.")]
    )

    def written(*entries, now=NOW, status=None):
        status = status or BatchJobClassStatus()
        for entry in entries:
            status = with_entry(status, entry.name, entry, {"name": "ml", "generation": entry.observed_generation}, now)
        return status

    both = written(sound, faulty)
    assert both == written(faulty, sound) == written(sound, faulty, status=both, now=NOW + timedelta(days=1))
    assert (both.reason, both.message.splitlines()[0]) == ("AccessDenied", "Installation b: No.")
    edited = written(InstallationStatus(name="a", observed_generation=2), status=both)
    assert (edited.reason, edited.observed_generation, len(edited.installations)) == ("Verified", 2, 2)


def caused_by(cause):
    error = RefreshError(str(cause))
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("cause", "kind"),
    [
        (caused_by(TransportError("the metadata server is unavailable")), "TRANSIENT"),
        (caused_by(TransportError("failed", SimpleNamespace(status=503))), "TRANSIENT"),
        (RefreshError("internal_failure", retryable=True), "TRANSIENT"),
        (RestError("slow down", 429), "TRANSIENT"),
        (caused_by(TransportError("not bound", SimpleNamespace(status=404))), "UNAUTHENTICATED"),
        (RefreshError("invalid_grant"), "UNAUTHENTICATED"),
        (DefaultCredentialsError("none found"), "UNAUTHENTICATED"),
    ],
)
async def test_a_token_source_that_is_down_is_no_answer(cause, kind):
    async def connect():
        raise caused_by(cause)

    failure = await BatchGateway(connect, lambda: NOW).probe("projects/p/locations/us-central1", None)
    assert failure.kind.name == kind
