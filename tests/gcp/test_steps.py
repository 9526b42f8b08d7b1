"""Steps, secrets and volumes, in requests that the emulator has accepted."""

import pytest
from pydantic import ValidationError

from batchwarden.api.task import Task
from tests.gcp.test_requests import submitted, task_spec
from tests.support.manifests import exits
from tests.support.simulation import Simulation

SECRET = "projects/acme/secrets/token/versions/3"
ON_THE_VM = {"script": "true", "onVM": True}
BUCKET = {"gcs": {"bucket": "raw"}, "mountPath": "/in", "readOnly": True}
SHARE = {"nfs": {"server": "10.0.0.2", "path": "/share"}, "mountPath": "/share"}
SCRATCH = {"scratch": {"size": "200Gi"}, "mountPath": "/scratch"}


def outline(spec):
    return [r.barrier.name or r.display_name or "mount" for r in spec.runnables]


def test_a_step_runs_in_its_own_image_or_the_tasks_or_on_the_vm():
    steps = [{"args": ["x"]}, {"image": "alpine"}, ON_THE_VM]
    runnables = task_spec(image="debian", steps=steps).runnables
    assert [r.container.image_uri or r.script.text for r in runnables] == ["debian", "alpine", "set -e; true"]
    assert task_spec(steps=[{"script": "true"}]).runnables[0].script.text == "set -e; true"


@pytest.mark.parametrize(
    ("field", "value", "sent"),
    [
        ("name", "2.Fetch", 'display_name: "2.Fetch"'),
        ("background", True, "background: true"),
        ("alwaysRun", True, "always_run: true"),
        ("ignoreFailure", True, "ignore_exit_status: true"),
        ("timeout", "2m", "timeout { seconds: 120 }"),
    ],
)
def test_a_steps_setting_reaches_its_own_runnable_alone(field, value, sent):
    runnables = task_spec(steps=[{"script": "a", field: value}, {"script": "b"}]).runnables
    first, second = (" ".join(str(runnable).split()) for runnable in runnables)
    assert (first.replace('script { text: "set -e; a" }', "").strip(), second) == (sent, 'script { text: "set -e; b" }')


@pytest.mark.parametrize("of_task", [{"value": "task"}, {"secretManager": SECRET}, {}])
@pytest.mark.parametrize("of_step", [{"value": "step"}, {"secretManager": f"{SECRET}0"}, {}])
def test_a_steps_variable_wins_and_no_name_is_both_a_value_and_a_secret(of_task, of_step):
    steps = [{"script": "a", "env": [{"name": "X"} | of_step]}, {"script": "b"}]
    spec = task_spec(env=[{"name": "X"} | of_task], steps=steps)
    for runnable, written in zip(spec.runnables, (of_step, of_task), strict=True):
        values = {**spec.environment.variables, **runnable.environment.variables}
        secrets = {**spec.environment.secret_variables, **runnable.environment.secret_variables}
        secret = written.get("secretManager")
        assert (values.get("X"), secrets.get("X")) == (None if secret else written.get("value", ""), secret)


def test_containers_get_shared_memory_and_reach_a_background_step_on_localhost():
    def options(background):
        spec = task_spec(image="debian", sharedMemory="1.5Gi", steps=[{"background": background}, {}])
        return [runnable.container.options for runnable in spec.runnables]

    assert options(background=False) == ["--shm-size 1536m"] * 2
    assert options(background=True) == ["--network host --shm-size 1536m"] * 2


@pytest.mark.parametrize(
    ("prefix", "path"), [(None, "raw"), ("", "raw"), ("/", "raw"), ("a/day=1", "raw/a/day=1/"), ("/a/", "raw/a/")]
)
def test_a_folder_ends_with_a_slash_and_a_bucket_does_not(prefix, path):
    (volume,) = task_spec(image="debian", volumes=[BUCKET | {"gcs": {"bucket": "raw", "prefix": prefix}}]).volumes
    assert volume.gcs.remote_path == path


@pytest.mark.parametrize("read_only", [True, False])
def test_read_only_holds_at_the_source_in_containers_and_on_the_vm(read_only):
    volumes = [volume | {"readOnly": read_only} for volume in (BUCKET, SHARE, SCRATCH)]
    spec = task_spec(image="debian", steps=[{}, ON_THE_VM], volumes=volumes)
    bucket, share, _ = spec.volumes
    mount, contained, _ = spec.runnables
    assert (share.nfs.server, share.nfs.remote_path) == ("10.0.0.2", "/share")
    assert ("-o ro" in bucket.mount_options, "ro" in share.mount_options) == (read_only, read_only)
    assert [bind.endswith(":ro") for bind in contained.container.volumes] == [read_only] * 3
    assert mount.script.text.count("remount,bind,ro") == 3 * read_only


@pytest.mark.parametrize(("steps", "boot_image", "runnables"), [([{}], "", 1), ([{}, ON_THE_VM], "batch-debian", 3)])
def test_only_a_step_on_the_vm_calls_for_binding_there_and_a_writable_root(steps, boot_image, runnables):
    job = submitted(Simulation(task={"image": "debian", "steps": steps, "volumes": [BUCKET, SCRATCH]}))
    policy, spec = job.allocation_policy.instances[0].policy, job.task_groups[0].task_spec
    assert (policy.boot_disk.image, len(spec.runnables)) == (boot_image, runnables)
    assert [disk.device_name for disk in policy.disks] == [spec.volumes[1].device_name] == ["volume-1"]


def test_a_failed_mount_fails_the_task_though_its_steps_ignore_failure():
    step = {"script": "true", "alwaysRun": True, "ignoreFailure": True}
    mount, _ = task_spec(steps=[step], volumes=[BUCKET]).runnables
    assert (mount.ignore_exit_status, mount.background) == (False, False)


def test_a_gang_takes_its_steps_together_and_no_barrier_holds_a_failed_node():
    steps = [{"name": "install", "script": "a"}, {"name": "upload", "script": "b", "alwaysRun": True}]
    sim = Simulation({"jobs": [exits(3)]}, task={"steps": steps, "volumes": [SHARE]}, gang={"nodes": 2})
    spec = submitted(sim).task_groups[0].task_spec
    assert outline(spec) == ["assembled", "mount", "stage1", "install", "stage2", "upload", "finished"]
    assert [runnable.display_name for runnable in spec.runnables if runnable.always_run] == ["upload"]
    assert sim.run_to("Failed").last_attempt.exit_code == 3


def test_a_lone_script_in_a_gang_has_only_the_outer_barriers():
    job = submitted(Simulation(task={"script": "true", "volumes": [SCRATCH]}, gang={"nodes": 2}))
    assert [r.barrier.name for r in job.task_groups[0].task_spec.runnables] == ["assembled", "", "", "finished"]


def test_a_steps_timeout_ends_the_task():
    sim = Simulation({"jobs": [exits(0, "never")]}, task={"steps": [{"script": "true", "timeout": "5m"}]})
    assert sim.run_to("Failed").last_attempt.cause == "Timeout"
    assert sim.elapsed < 3600


@pytest.mark.parametrize("fields", [{"env": [{"name": "A"}] * 2}, {"volumes": [SHARE, SHARE]}])
def test_the_models_refuse_a_repeated_key_as_the_api_server_does(fields):
    with pytest.raises(ValidationError, match="is repeated"):
        Task.model_validate({"script": "true"} | fields)
