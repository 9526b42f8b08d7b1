import pytest

from batchwarden.plugin.references import CRON, JOB, parse_reference
from batchwarden.plugin.rerun import RERUN_LABEL, CannotRerun, copy_of, redirect, unmet_dependencies
from tests.support.manifests import job_spec


def job(name="job", phase="Failed", status=None, spec=None, day=1, **metadata):
    time = f"2026-01-{day:02}T00:00:00Z"
    return {
        "metadata": {"namespace": "ml", "name": name, "generation": 1, "creationTimestamp": time, **metadata},
        "spec": job_spec(**spec or {}),
        "status": {"observedGeneration": 1, "phase": phase, "reason": phase, "startTime": time, **(status or {})},
    }


def copy(name, phase, day):
    return job(name, phase, day=day, labels={RERUN_LABEL: "up"})


def test_a_copy_belongs_to_nobody_and_is_free_to_run():
    labels = {"team": "a", "app.kubernetes.io/instance": "x", "app.kubernetes.io/managed-by": "Helm"}
    labels |= {"kustomize.toolkit.fluxcd.io/name": "x", "batchwarden.dev/cronbatchjob": "x"}
    annotations = ["batchwarden.dev/cancel", "batchwarden.dev/held", "helm.sh/hook", "meta.helm.sh/release-name"]
    annotations += ["argocd.argoproj.io/tracking-id", "kubectl.kubernetes.io/last-applied-configuration", "note"]
    spec = {"cancel": True, "suspend": True, "runId": "a", "rerunOnChange": True, "dependsOn": [{"name": "up"}]}
    original = job(
        spec=spec | {"priority": 3},
        labels=labels,
        annotations=dict.fromkeys(annotations, "x"),
        ownerReferences=[{}],
        finalizers=["x"],
    )
    made = copy_of(original, None, [], only_failed=False)
    assert (made["spec"], "status" in made) == (job_spec(priority=3), False)
    assert made["metadata"] == {
        "generateName": "job-rerun-",
        "namespace": "ml",
        "labels": {"team": "a", RERUN_LABEL: "job"},
        "annotations": {"note": "x"},
    }


@pytest.mark.parametrize(("name", "stem"), [("a-rerun-x7k2p", "a"), ("a" * 50 + "." + "b" * 99, "a" * 50)])
def test_names_stay_short_and_valid(name, stem):
    metadata = copy_of(job(name), None, [], only_failed=False)["metadata"]
    assert metadata["generateName"] == f"{stem}-rerun-"
    assert len(metadata["labels"][RERUN_LABEL]) <= 63


@pytest.mark.parametrize(
    ("indexes", "succeeded", "only_failed", "expected"),
    [
        (None, "0-2,4-6", True, "3,7-9"),  # 8 and 9 may never have run
        ("3,7-9", "7", True, "3,8-9"),
        ("3,7-9", "7", False, "3,7-9"),
        ("3,7-9", None, True, "3,7-9"),
        (None, "0-2", False, None),
    ],
)
def test_failed_keeps_the_count_and_the_indexes_that_did_not_succeed(indexes, succeeded, only_failed, expected):
    array = {"count": 10} | ({"indexes": indexes} if indexes else {})
    original = job(spec={"array": array}, status={"succeededIndexes": succeeded, "failedIndexes": "3"})
    made = copy_of(original, None, [], only_failed=only_failed)["spec"]["array"]
    assert (made["count"], made.get("indexes")) == (10, expected)


@pytest.mark.parametrize(
    ("status", "jobs", "expected"),
    [
        ({"attempts": [{}]}, [], []),
        ({"metDependencies": [{"name": "up"}]}, [job("up")], []),
        ({}, [], ["up"]),
        ({}, [job("up", "Running"), copy("b", "Running", 2)], ["up"]),
        ({}, [job("up"), copy("b", "Succeeded", 2), copy("c", "Running", 3), copy("d", "Failed", 4)], ["c"]),
        ({}, [copy("b", "Succeeded", 2)], ["b"]),
        ({}, [job("up"), copy("b", "Failed", 2)], CannotRerun),
        ({}, [job("up", day=5), copy("of-an-older-run", "Succeeded", 2)], CannotRerun),
    ],
)
def test_a_copy_waits_for_what_was_never_met_and_for_nothing_else(status, jobs, expected):
    unmet = unmet_dependencies(job(spec={"dependsOn": [{"name": "up"}]}, status=status))
    if expected is CannotRerun:
        with pytest.raises(CannotRerun, match="Rerun that first"):
            redirect(unmet, jobs)
    else:
        assert redirect(unmet, jobs) == [{"name": name} for name in expected]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("a.b", JOB),
        ("bjob/a.b", JOB),
        ("BatchJob/a.b", JOB),
        ("batchjobs.batchwarden.dev/a.b", JOB),
        ("cbjob/a.b", CRON),
    ],
)
def test_names_are_written_as_for_kubectl(text, kind):
    assert parse_reference(text, JOB, CRON) == (kind, "a.b")


@pytest.mark.parametrize("text", ["", "bjob/", "pod/a", "cbjob/a", "A", "..", "a?b", "ml/bjob/a"])
def test_other_names_are_refused(text):
    with pytest.raises(ValueError, match="or bjob/NAME"):
        parse_reference(text, JOB)
