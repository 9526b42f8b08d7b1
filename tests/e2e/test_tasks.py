"""The API server's rules for steps, secrets and volumes, and a run that has them all."""

import pytest

from batchwarden.api import JOB_KIND
from batchwarden.kube.errors import ClusterError
from tests.e2e.test_validation import refusals
from tests.support.manifests import job_spec

SECRET = "projects/acme/secrets/token/versions/3"
SCRIPT, IMAGE = {"script": "true"}, {"image": "debian"}
ON_THE_VM = SCRIPT | {"onVM": True}
SCRATCH = {"scratch": {"size": "10Gi"}}


def gcs(path="/in", read_only=False, **fields):
    return {"gcs": {"bucket": "raw"} | fields, "mountPath": path, "readOnly": read_only}


def nfs(**fields):
    return {"nfs": {"server": "10.0.0.2", "path": "/share"} | fields, "mountPath": "/share"}


def mounting(*volumes, task=SCRIPT):
    return task | {"volumes": list(volumes)}


def steps(*steps, **task):
    return task | {"steps": list(steps)}


MISTAKES = [
    (steps(), "write what to run"),
    (steps(SCRIPT, script="true"), "in a step, not in the task"),
    (steps(SCRIPT, image="debian", args=[]), "in a step, not in the task"),
    (steps({"name": "empty"}), "a step needs an image"),
    (steps({"command": ["true"]}), "a step needs an image"),
    (steps(ON_THE_VM | {"args": ["x"]}, image="debian"), "a script with no args"),
    (steps(ON_THE_VM | IMAGE), "either image or onVM"),
    (steps(SCRIPT | IMAGE | {"command": ["true"]}), "either script or command"),
    (steps(IMAGE | {"command": [""]}), "the program to run"),
    (steps({"image": "--privileged"}), "an image reference"),
    (steps(SCRIPT | {"background": True}), "at least one step without background"),
    (steps(*[SCRIPT | {"name": "twice"}] * 2), "a name of its own"),
    (steps(SCRIPT | {"name": "a; b"}), "such as fetch-inputs"),
    (steps(SCRIPT | {"timeout": "0s"}), "a timeout of zero"),
    (steps(SCRIPT | {"env": [{"name": "TASK_INDEX"}]}), "choose another name"),
    (SCRIPT | {"env": [{"name": "A", "value": "", "secretManager": SECRET}]}, "either value or secretManager"),
    (SCRIPT | {"env": [{"name": "A", "secretManager": "projects/acme/secrets/token"}]}, "versions/latest"),
    (SCRIPT | {"sharedMemory": "1Gi"}, "sharedMemory is for containers"),
    (steps(ON_THE_VM, image="debian", sharedMemory="1Gi"), "sharedMemory is for containers"),
    (IMAGE | {"sharedMemory": "3Gi"}, "raise memory"),
    (IMAGE | {"sharedMemory": "1Gi", "memory": "512Mi"}, "raise memory"),
    (IMAGE | {"sharedMemory": "1GB"}, "such as 512Mi"),
    (IMAGE | {"sharedMemory": "1Gi", "memory": 16}, "such as 512Mi"),
    (mounting({"mountPath": "/in"}), "exactly one of"),
    (mounting(gcs() | SCRATCH), "exactly one of"),
    *[(mounting(gcs(bucket=name)), "no gs:// or slash") for name in ("gs://raw/", "raw/", "raw/in", "-raw", "Raw")],
    *[(mounting(gcs(prefix=p)), "the folder above") for p in ("a b", "a,ro", "..", "a/../b", "a//b", "-o", "a\n")],
    *[(mounting(nfs(server=server)), "IPv4 address") for server in ("10.0.0.2:/share", "10.0.0.256", "filer")],
    *[(mounting(nfs(path=path)), "absolute path") for path in ("share", "/a b", "/a/..")],
    (mounting(gcs("/in", read_only=True), gcs("/in/out"), task=IMAGE), "side by side"),
    *[(mounting(gcs(p)), "would hide") for p in ("/etc", "/usr/bin", "/proc/1", "/mnt/disks", "/mnt/disks/volume-1")],
    (mounting(SCRATCH | {"mountPath": "/tmp"}, task=steps(IMAGE, SCRIPT)), "would hide"),
]  # fmt: skip

SOUND = [
    steps(script="true"),
    steps({}, {}, ON_THE_VM, IMAGE | {"onVM": False}, image="debian"),
    steps(SCRIPT | {"background": True}, IMAGE, sharedMemory="2Gi"),
    IMAGE | {"sharedMemory": "8Gi", "memory": "8192Mi"},
    SCRIPT | {"env": [{"name": "A", "secretManager": "projects/1234/secrets/My_token-2/versions/latest"}]},
    mounting(gcs(bucket="data.acme.com", prefix="/runs/day=2026-01-01/"), nfs(path="/")),
    mounting(gcs("/in"), gcs("/in/reference", read_only=True), gcs("/in/reference-2")),
    mounting(*map(gcs, ("/home", "/etc/app", "/mnt/data", "/mnt/disks/data", "/library"))),
    mounting(gcs("/tmp"), task=IMAGE),
    mounting(gcs("/tmp"), task=steps(SCRIPT, image="debian")),
    mounting(SCRATCH | {"mountPath": "/tmp"}, SCRATCH | {"mountPath": "/mnt/disks/volume-1"}),
]


@pytest.mark.parametrize(("task", "words"), MISTAKES)
def test_mistakes_get_the_same_sentence_from_both(box, task, words):
    for complaint in refusals(box, JOB_KIND, job_spec(task=task)):
        assert words in (complaint or "accepted")
        assert "evaluating rule" not in complaint


@pytest.mark.parametrize("task", SOUND)
def test_both_accept_a_sound_task(box, task):
    assert refusals(box, JOB_KIND, job_spec(task=task)) == (None, None)


def test_the_fullest_task_is_within_the_api_servers_budget_for_rules(box):
    env = [{"name": f"VARIABLE_{i}", "secretManager": SECRET} for i in range(200)]
    many = steps(*(SCRIPT | {"name": f"step-{i}", "env": env[:50]} for i in range(20)), env=env)
    task = mounting(*(gcs(f"/{'a' * 250}{i}", read_only=True) for i in range(16)), task=many)
    assert refusals(box, JOB_KIND, job_spec(task=task)) == (None, None)


def test_a_full_task_runs_under_names_that_google_would_refuse_and_its_steps_cannot_change(tenant):
    first, second = {"name": "1.Fetch", "env": [{"name": "TOKEN", "secretManager": SECRET}]}, ON_THE_VM
    volumes = [gcs(prefix="cohort-7", read_only=True), nfs(), SCRATCH | {"mountPath": "/scratch"}]
    task = steps(first, second, image="debian", sharedMemory="1Gi", volumes=volumes)
    # The long two differ only past the end of a job id or a label.
    names = ["7.v1.2", "a" * 37 + ".b", "9." + "a" * 250 + "x", "9." + "a" * 250 + "y"]
    for name in names:
        job = tenant.manifest(name, task=task)
        job["metadata"]["labels"] = {"app.kubernetes.io/Name": "Align.V2"}
        tenant.api.apply(job)
    jobs = {tenant.wait(name, phase="Succeeded")["attempts"][0]["job"] for name in names}
    assert len(jobs) == len(tenant.batch_jobs()) == len(names)

    _, fetch, _ = tenant.batch_jobs()[0].request.job.task_groups[0].task_spec.runnables
    assert (fetch.display_name, dict(fetch.environment.secret_variables)) == ("1.Fetch", {"TOKEN": SECRET})

    for change in ({"steps": [second, first]}, {"steps": None}, {"volumes": [gcs(prefix="cohort-7"), *volumes[1:]]}):
        with pytest.raises(ClusterError, match="defines the run"):
            tenant.patch({"spec": {"task": change}}, names[0])
    assert tenant.patch({"spec": {"task": {"sharedMemory": "2Gi"}}}, names[0])["metadata"]["generation"] == 2


@pytest.mark.parametrize("labels", [{"Team": "ml"}, {"a.b": "ml"}, {"7up": "ml"}, {"v": "1.2"}, {"v": "ML"}])
def test_a_label_that_google_would_refuse_gets_a_sentence(box, labels):
    for complaint in refusals(box, JOB_KIND, job_spec(labels=labels)):
        assert "lowercase letters, digits, _ and -" in (complaint or "accepted")
