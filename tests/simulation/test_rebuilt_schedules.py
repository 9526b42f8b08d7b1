"""A schedule comes back from git without its jobs, while one of them still runs in Batch."""

from datetime import UTC, datetime, timedelta

import pytest

from batchwarden.api import CRON_KIND, RECREATED_ANNOTATION
from batchwarden.policy.cron import earlier_jobs
from batchwarden.policy.cron.children import child_manifest
from batchwarden.policy.origin import is_newer_than_any_rebuild
from tests.simulation.cloud import google_error
from tests.simulation.rebuilds import DAY
from tests.simulation.schedule_promises import NO_OVERLAP
from tests.simulation.script import Script
from tests.simulation.weather import Fate
from tests.support.manifests import exits, job_spec, manifest

PERIOD = 600


class Rebuild(Script):
    """The schedule fires every ten minutes, and each job takes fifteen."""

    name = "cron"
    silent = None
    """A region that gives no answer to a list of every region, or `-` for all."""

    def apply_schedule(self, policy="Forbid", template=None, **spec):
        spec |= {"schedule": "*/10 * * * *", "concurrencyPolicy": policy}
        spec["jobTemplate"] = {"spec": job_spec(**template or {})}
        self.api.apply(manifest(CRON_KIND, self.name, spec, namespace="ml"))

    def lose_the_cluster(self, policy="Forbid", template=None, first=None):
        """Returns the name of the job that was running."""
        self.cloud.add_rule(exits(0, "15m"))
        if first:
            self.cloud.add_rule(first)
        self.set_class()
        self.apply_schedule(policy, template)
        self.run_past(1)
        (name,) = self.children
        assert self.status(name)["phase"] == "Running"
        self.wipe(60)
        self.run(60)
        self.set_class()
        return name

    def run_past(self, periods):
        self.run(periods * PERIOD + 150 - self.agenda.now)

    @property
    def children(self):
        return [name for _, name in self.api.jobs]

    @property
    def schedule(self):
        return self.api.crons["ml", self.name]["status"]

    @property
    def batch_jobs(self):
        return [job.state.phase for job in self.promises.jobs]


@pytest.fixture
def lists():
    """The lists that were made for schedules."""
    return []


@pytest.fixture
def sim(lists):
    with Rebuild() as sim:

        def distort(request, page):
            if "NOT labels" in request.filter and "status.state" in request.filter:
                lists.append(request)
            if sim.silent == "-":
                raise google_error("UNAVAILABLE")
            if sim.silent and request.parent.endswith("/-"):
                page.unreachable.append(sim.silent)
            return page

        sim.weather.distort = distort
        yield sim
    assert sim.promises.broken == {}


@pytest.mark.parametrize(
    ("policy", "batch_jobs"),
    [("Forbid", ["RUNNING"]), ("Replace", ["CANCELLED", "RUNNING"]), ("Allow", ["RUNNING", "RUNNING"])],
)
def test_the_live_job_comes_back_and_the_policy_applies_to_it(sim, policy, batch_jobs):
    name = sim.lose_the_cluster(policy)
    sim.apply_schedule(policy)
    sim.run(30)
    assert [job["name"] for job in sim.schedule["active"]] == [name]
    assert sim.status(name)["phase"] == "Running"
    sim.run_past(2)
    sim.run(60)
    assert sim.batch_jobs == batch_jobs


def test_the_simulation_sees_the_overlap_if_the_job_is_not_found(monkeypatch):
    monkeypatch.setattr(earlier_jobs, "_jobs_of", lambda *_: ())
    with Rebuild() as sim:
        sim.lose_the_cluster()
        sim.apply_schedule()
        sim.run_past(2)
    assert NO_OVERLAP in sim.promises.broken


@pytest.mark.parametrize(
    ("name", "template"),
    [("a.b", {}), ("n" * 58, {}), ("n" * 100, {}), ("cron", {"runId": "1"}), ("cron", {"rerunOnChange": True})],
)
def test_it_is_retried_when_it_is_preempted(sim, name, template):
    sim.name = name
    child = sim.lose_the_cluster(template=template, first=exits(50001, "5m", attempt=1))
    sim.apply_schedule(template=template)
    sim.run_past(2)
    assert sim.children == [child]
    assert sim.batch_jobs == ["FAILED", "RUNNING"]


@pytest.mark.parametrize("policy", ["Forbid", "Replace"])
@pytest.mark.parametrize("template", [{}, {"rerunOnChange": True}])
def test_a_job_of_another_template_is_waited_for_and_not_run_again(sim, policy, template):
    name = sim.lose_the_cluster(policy, template)
    sim.apply_schedule(policy, template | {"task": {"script": "echo new"}})
    sim.run_past(2)
    assert (sim.children, sim.schedule["reason"]) == ([], "WaitingForPrevious")
    assert str(sim.promises.jobs[0].state.name) in sim.schedule["message"]
    sim.run(430)
    assert sim.batch_jobs[0] == "SUCCEEDED"
    assert len(sim.children) == 1
    assert name not in sim.children


def test_a_job_that_is_deleted_afterwards_stays_deleted(sim):
    name = sim.lose_the_cluster()
    sim.apply_schedule()
    sim.run(10)
    sim.api.delete(sim.api.get("ml", name))
    sim.run_past(2)
    assert name not in sim.children
    assert sim.batch_jobs == ["CANCELLED", "RUNNING"]


@pytest.mark.parametrize("method", ["create_job", "write_status", "annotate_job"])
@pytest.mark.parametrize("fate", [Fate.FAILS, Fate.CRASH_AFTER])
def test_it_comes_back_whichever_write_goes_wrong(sim, method, fate):
    name = sim.lose_the_cluster()
    sim.weather.traps.append((method, "cron", fate))
    sim.apply_schedule()
    sim.run_past(2)
    assert not sim.weather.traps
    assert (sim.children, sim.status(name)["phase"], sim.batch_jobs) == ([name], "Running", ["RUNNING"])


def test_a_suspended_schedule_leaves_it_alone_until_it_is_resumed(sim, lists):
    name = sim.lose_the_cluster()
    lists.clear()
    sim.apply_schedule(suspend=True)
    sim.run(60)
    assert (sim.children, lists) == ([], [])
    sim.apply_schedule()
    sim.run_past(2)
    assert (sim.children, sim.batch_jobs) == ([name], ["RUNNING"])


@pytest.mark.parametrize(("silent", "story"), [("-", "fails with UNAVAILABLE"), ("us-central1", "from us-central1")])
def test_a_due_time_waits_and_says_why_while_batch_is_down(sim, silent, story):
    name = sim.lose_the_cluster()
    sim.silent = silent
    sim.weather.trouble_for(PERIOD, PERIOD)
    sim.apply_schedule()
    sim.run_past(2)
    assert (sim.children, sim.schedule["reason"]) == ([], "SearchFailed")
    assert [each["type"] for each in sim.schedule["conditions"] if each["status"] == "True"] == ["Reconciling"]
    assert story in sim.schedule["message"]
    sim.silent = None
    sim.run(200)
    assert (sim.children, sim.schedule["reason"]) == ([name], "WaitingForPrevious")


def test_a_schedule_that_is_newer_than_any_rebuild_passes_a_silent_region(sim):
    sim.set_class("us-central1", "us-east1")
    sim.leap(2 * DAY)
    sim.silent = "us-east1"
    sim.apply_schedule()
    sim.run(PERIOD + 300)
    assert sim.batch_jobs == ["SUCCEEDED"]


def test_a_time_that_another_cluster_began_after_this_one_was_made_is_not_begun_afresh():
    """Such a job would otherwise go ahead while the region of its Batch job is silent."""
    time = datetime(2026, 6, 1, tzinfo=UTC)
    cron = manifest(CRON_KIND, "cron", {"jobTemplate": {"spec": job_spec()}}, namespace="ml", uid="u", generation=1)
    metadata = child_manifest(cron, time)["metadata"] | {"creationTimestamp": time.isoformat()}
    assert is_newer_than_any_rebuild(metadata, time - timedelta(hours=1))
    metadata["annotations"][RECREATED_ANNOTATION] = "true"
    assert not is_newer_than_any_rebuild(metadata, time - timedelta(hours=1))


def test_new_schedules_share_one_list_and_never_ask_again(sim, lists):
    sim.set_class()
    for name in "abc":
        sim.apply_cron(name, "*/10 * * * *", concurrencyPolicy="Forbid")
        sim.run(5)
    sim.run_past(1)
    sim.crash(sim.leader)
    sim.run_past(2)
    assert (len(lists), len(sim.batch_jobs)) == (1, 6)
