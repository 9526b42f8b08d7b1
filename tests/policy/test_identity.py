import re

import pytest

from batchwarden.policy.identity import RunIdentity, identity_of


def test_the_stored_format_is_fixed():
    identity = RunIdentity("prod-eu", "ml", "align.v2", "0b9f6f0e-6c0b-4a43-8f6e-5d1c1a2b3c4d")
    assert (
        identity.job_name("acme", "us-east4", 3) == "projects/acme/locations/us-east4/jobs/align-v2-eae5303a8f5f691b-3"
    )
    assert identity.labels == {
        "batchwarden-installation": "prod-eu",
        "batchwarden-namespace": "ml",
        "batchwarden-name": "align_v2",
    }


@pytest.mark.parametrize("name", ["a", "9", "0.0", "a" * 253, "a" * 37 + ".b", "1" + "-a" * 126])
def test_every_kubernetes_name_gives_a_valid_job_id(name):
    job_id = RunIdentity("i", "n", name, "u").job_name("p", "r", 9_999_999).rpartition("/")[2]
    assert re.fullmatch("[a-z]([a-z0-9-]{0,61}[a-z0-9])?", job_id)


def test_every_part_of_the_identity_counts():
    parts = [
        ("a", "b", "c", "d"),
        ("x", "b", "c", "d"),
        ("a", "x", "c", "d"),
        ("a", "b", "x", "d"),
        ("a", "b", "c", "x"),
    ]
    assert len({RunIdentity(*identity).run for identity in [*parts, ("ab", "", "c", "d")]}) == 6


METADATA = {"namespace": "ml", "name": "align.v2", "uid": "0b9f6f0e-6c0b-4a43-8f6e-5d1c1a2b3c4d"}
ENV = [{"name": "B", "value": "é"}, {"name": "A", "secretManager": "projects/p/secrets/s/versions/1"}]
SPEC = {"className": "ml", "array": {"count": 5}, "task": {"image": "bwa", "args": ["x", "y"], "env": ENV}}


def run_of(**fields):
    return identity_of("prod-eu", METADATA, SPEC | fields).run


def test_the_stored_formats_of_repeatable_runs_are_fixed():
    assert run_of() == "eae5303a8f5f691b"
    assert run_of(runId="2026-12-a") == "b40fe7e6996d11cb"
    assert run_of(rerunOnChange=True) == "3870c8831e39f500"
    assert run_of(runId="2026-12-a", rerunOnChange=True) == "71c659a551011aae"
    identity = identity_of("prod-eu", METADATA | {"uid": "another"}, SPEC | {"runId": "2026-12-a"})
    assert identity.job_name("acme", "us-east4", 3).endswith("/jobs/align-v2-b40fe7e6996d11cb-3")
    assert identity.definition == "2171b0d22e6864aa"


@pytest.mark.parametrize(
    ("fields", "is_same"),
    [
        ({"task": SPEC["task"] | {"cpu": 8, "memory": "8Gi", "sharedMemory": "1Gi"}}, True),
        ({"task": SPEC["task"] | {"env": ENV[::-1], "volumes": []}}, True),
        ({"array": {"count": 5, "parallelism": 2, "maxFailed": 1}, "retry": {"failures": 1}, "priority": 3}, True),
        ({"task": SPEC["task"] | {"args": ["y", "x"]}}, False),
        ({"task": SPEC["task"] | {"env": ENV[:1]}}, False),
        ({"array": {"count": 6}}, False),
        ({"array": {"count": 5, "indexes": "1"}}, False),
        ({"className": "other"}, False),
    ],
)
def test_only_what_defines_the_run_makes_a_new_one(fields, is_same):
    assert (run_of(rerunOnChange=True, **fields) == run_of(rerunOnChange=True)) == is_same
