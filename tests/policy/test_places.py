"""Regions without Batch, and a stored class whose network lacks its subnetworks."""

import grpc
import pytest

from batchwarden.api import CLASS_KIND
from batchwarden.emulator.errors import ApiError
from batchwarden.policy.admission.classes import read_classes
from batchwarden.policy.diagnosis.wording import refuses_region
from tests.support.manifests import class_spec, exits, manifest, types
from tests.support.simulation import Simulation

WITHOUT_BATCH = ("africa-south1", "europe-north2", "northamerica-south1")


@pytest.mark.parametrize("spec", [{}, {"runId": "a"}, {"array": {"count": 3}}, {"gang": {"nodes": 2}}])
def test_regions_without_batch_are_passed_over_at_once(spec):
    sim = Simulation(regions=(*WITHOUT_BATCH, "us-east4"), machines=types("n2-*", "e2-*"), **spec)
    status = sim.run(seconds=0)
    assert ([attempt.region for attempt in status.attempts], len(status.refusals)) == (["us-east4"], 3)
    assert sim.run().phase == "Succeeded"


@pytest.mark.parametrize("spec", [{}, {"runId": "a"}, {"retry": {"whenQuotaTooLow": "Wait"}}])
def test_with_no_other_region_the_run_ends_at_once_and_says_why(spec):
    status = Simulation(regions=["africa-south1"], **spec).run(seconds=0)
    assert (status.reason, status.attempts, status.warning) == ("Misconfigured", [], None)
    assert status.message.startswith("Batch is not available in africa-south1. No other region is left.")


@pytest.mark.parametrize(
    ("region", "words"),
    [
        ("us-centrall1", "did you mean us-central1?"),
        ("us-esat4", "did you mean us-east4?"),
        ("me-central2", "not available to this project in me-central2"),
    ],
)
def test_other_regions_that_batch_refuses_in_the_same_way_are_told_apart(region, words):
    assert words in Simulation({"regionsWithoutBatch": [region]}, [region]).run(seconds=0).message


@pytest.mark.parametrize("spec", [{"machines": types("n2-*", "e2-*")}, {"array": {"count": 300}}])
def test_a_misspelt_region_costs_one_attempt_however_many_candidates_it_has(spec):
    status = Simulation(regions=["us-centrall1", "us-east4"], **spec).run()
    assert (status.phase, [attempt.region for attempt in status.attempts]) == (
        "Succeeded",
        ["us-centrall1", "us-east4"],
    )
    assert "did you mean us-central1?" in status.attempts[0].message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Permission denied on 'locations/us-east9' (or it may not exist).", True),
        ("Location us-east9 is not found or access is unauthorized.", True),
        ("Machine type c4-standard-2 in location us-east4 is not supported.", False),
        ("location us-east4-z is not found", False),
        ("Permission 'batch.jobs.get' denied on 'projects/p/locations/us-east4/jobs/j'", False),
    ],
)
def test_only_words_about_the_region_itself_drop_it(text, expected):
    assert refuses_region(text) is expected


def test_a_region_that_only_create_job_refuses_is_dropped_too():
    sim = Simulation(regions=["us-west1", "us-east4"], machines=types("n2-*"))
    create = sim.cloud.create_job

    def refuse_the_west(request):
        if request.parent.endswith("us-west1"):
            raise ApiError(grpc.StatusCode.PERMISSION_DENIED, "denied", "LOCATION_POLICY_VIOLATED")
        return create(request)

    sim.cloud.create_job = refuse_the_west
    attempts = [(attempt.region, attempt.state) for attempt in sim.run(seconds=600).attempts]
    assert attempts == [("us-west1", "Rejected"), ("us-east4", "Succeeded")]


def test_a_receipt_goes_on_to_a_region_with_batch():
    sim = Simulation(regions=(*WITHOUT_BATCH, "us-east4"), runId="a", suspend=True)
    sim.run(seconds=0)
    sim.edit(cancel=True)
    status = sim.run()
    assert (status.phase, status.warning, status.receipt.job.split("/")[3]) == ("Cancelled", None, "us-east4")


@pytest.mark.parametrize("half", [{"network": "vpc"}, {"regions": [{"name": "us-central1", "subnetwork": "a"}]}])
def test_a_run_outlives_a_stored_class_with_half_a_network(half):
    sim = Simulation({"jobs": [exits(50003, after="5m", attempt=1)]})
    sim.run_to("Running")
    sim.classes = read_classes([manifest(CLASS_KIND, "main", class_spec(**half))])
    assert sim.run(seconds=60).phase == "Running"
    assert "a subnetwork for every region" in sim.run_to(reason="ClassUnusable").message
    sim.set_class(network="vpc", regions=[{"name": "us-central1", "subnetwork": "a"}])
    status = sim.run()
    assert (status.phase, status.attempt) == ("Succeeded", 2)
