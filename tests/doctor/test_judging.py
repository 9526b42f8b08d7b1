"""What the emulator's few settings can't stage."""

from datetime import UTC, datetime, timedelta

import pytest

from batchwarden.api.job_class import BatchJobClassSpec
from batchwarden.doctor.access import lacking
from batchwarden.doctor.cluster import judge_crds, judge_leader, judge_readiness
from batchwarden.doctor.facts import Evidence, Grant, RegionFacts, Resource
from batchwarden.doctor.network import judge_subnetwork, subnetwork_path
from batchwarden.doctor.project import TRUSTED_IMAGES, judge_org_policy
from batchwarden.policy.admission.classes import JobClass
from tests.doctor.faults import PRIVATE, RUNNER, job_class

NOW = datetime(2027, 1, 1, tzinfo=UTC)
URL = "https://www.googleapis.com/compute/v1/"
VPC, SUBNETWORK = "projects/acme/global/networks/vpc", "projects/acme/regions/us-central1/subnetworks/jobs"
EVERY = {"sourceSubnetworkIpRangesToNat": "ALL_SUBNETWORKS_ALL_PRIMARY_IP_RANGES"}


def listing(subnetwork, ranges):
    entry = {"name": URL + subnetwork, "sourceIpRangesToNat": [ranges]}
    return {"sourceSubnetworkIpRangesToNat": "LIST_OF_SUBNETWORKS", "subnetworks": [entry]}


@pytest.mark.parametrize(
    ("network", "nat", "result"),
    [
        (VPC, EVERY, "Pass"),
        (VPC, listing(SUBNETWORK, "PRIMARY_IP_RANGE"), "Pass"),
        (VPC + "2", EVERY, "Fail"),
        (VPC, EVERY | {"type": "PRIVATE"}, "Fail"),
        (VPC, EVERY | {"endpointTypes": ["ENDPOINT_TYPE_SWG"]}, "Fail"),
        (VPC, listing(SUBNETWORK + "2", "ALL_IP_RANGES"), "Fail"),
        (VPC, listing(SUBNETWORK, "LIST_OF_SECONDARY_IP_RANGES"), "Fail"),
    ],
)
def test_only_a_nat_that_covers_the_vms_is_a_route(network, nat, result):
    private = JobClass("ml", BatchJobClassSpec.model_validate(job_class(**PRIVATE)["spec"]))
    routers = {"items": [{"network": URL + network, "nats": [nat]}]}
    facts = RegionFacts({}, {}, SUBNETWORK, {"network": URL + VPC}, routers)
    assert [check.result for check in judge_subnetwork(private, "us-central1", facts, None)] == ["Pass", result]


@pytest.mark.parametrize(("names", "used"), [(["a-proxy", "default"], "default"), (["own"], "own"), ([], "default")])
def test_the_subnetwork_of_a_class_that_names_none(names, used):
    plain = JobClass("ml", BatchJobClassSpec.model_validate(job_class()["spec"]))
    network = {"subnetworks": [URL + SUBNETWORK.replace("jobs", name) for name in names]}
    assert subnetwork_path(plain, "us-central1", network) == SUBNETWORK.replace("jobs", used)


@pytest.mark.parametrize(
    ("policy", "result"),
    [
        ({}, "Pass"),
        ({"deniedValues": ["projects/debian-cloud"]}, "Pass"),
        ({"deniedValues": ["projects/batch-custom-image"]}, "Fail"),
        ({"allValues": "DENY"}, "Fail"),
        ({"allowedValues": ["under:organizations/1"]}, "Unknown"),
    ],
)
def test_trusted_images(policy, result):
    assert judge_org_policy(TRUSTED_IMAGES, {"listPolicy": policy}, "acme").result == result


def test_a_grant_with_a_condition_settles_nothing():
    grant = Grant(RUNNER, "roles/x", ("x.y.z",), Resource("acme"))
    binding = {"role": "roles/x", "members": [f"serviceAccount:{RUNNER}"], "condition": {"expression": "false"}}
    troubleshot = {"x.y.z": {"overallAccessState": "UNKNOWN_CONDITIONAL"}}
    assert lacking(grant, Evidence(None, troubleshot, ({"bindings": [binding]},))) is None


@pytest.mark.parametrize(
    ("ages", "result"), [((5, 5), "Pass"), ((60, 60), "Fail"), ((-60, -60), "Fail"), ((60, 58), "Pass")]
)
def test_a_lease_has_a_leader_if_it_is_fresh_or_changes(ages, result):
    spec = {"holderIdentity": "pod_a_b", "leaseDurationSeconds": 15}
    earlier, later = ({"ns/lease": spec | {"renewTime": (NOW - timedelta(seconds=age)).isoformat()}} for age in ages)
    assert judge_leader(earlier, later, NOW, "kubectl").result == result


@pytest.mark.parametrize(
    ("generation", "holds", "reason", "result"),
    [
        (2, "True", "Verified", "Pass"),
        (1, "True", "Verified", "Unknown"),
        (2, "True", "Unverified", "Unknown"),
        (2, "False", "Unauthenticated", "Fail"),
        (2, "False", "InvalidSpec", "Fail"),
        (2, "False", "ApiDisabled", "Warn"),
    ],
)
def test_the_operators_own_finding(generation, holds, reason, result):
    status = {"observedGeneration": generation, "conditions": [{"type": "Ready", "status": holds, "reason": reason}]}
    assert judge_readiness({"metadata": {"name": "ml", "generation": 2}, "status": status}, "kubectl").result == result


def test_outdated_crds_are_mended_in_the_cluster_that_was_checked():
    check = judge_crds(["BatchJob.spec.gang"], "kubectl --context prod")
    assert (check.result, "BatchJob.spec.gang" in check.message) == ("Fail", True)
    assert check.fix.startswith("batchwarden crds | kubectl --context prod apply")
