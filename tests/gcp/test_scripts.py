"""Rendered scripts really run, under /bin/sh, on the VM and as a container's command."""

import subprocess
import sys

import pytest

from tests.gcp.test_requests import submitted, task_spec
from tests.gcp.test_steps import BUCKET, SCRATCH, SHARE
from tests.support.simulation import Simulation

FAILS_MIDWAY = "nosuchaligner > out.bam; echo finished"
PYTHON = f"#!{sys.executable} -S"
PRINT_LINE = "import sys; print(sys._getframe().f_lineno)"
on_the_vm_and_in_an_image = pytest.mark.parametrize("place", [{}, {"image": "debian"}], ids=["VM", "image"])


def run(runnable, folder, **env):
    """As Batch would. Programs in `folder` come first on the PATH."""
    command = [runnable.container.entrypoint, *runnable.container.commands]
    if text := runnable.script.text:
        (file := folder / "runnable").write_text(text)
        file.chmod(0o755)
        command = [file] if text.startswith("#!") else ["/bin/sh", file]
    env = {"PATH": f"{folder}:/usr/bin:/bin", "TMPDIR": str(folder)} | env
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


@on_the_vm_and_in_an_image
@pytest.mark.parametrize(
    ("script", "printed", "code"),
    [
        (FAILS_MIDWAY, "", 127),
        ("# align\necho a\nsh -c 'exit 7'\necho b", "a\n", 7),
        ("for x in a b; do echo $x; false; done; true", "a\n", 1),
        ("x=$(exit 4); echo a", "", 4),
        ("echo a | (exit 5); echo b", "", 5),
        ("\ufeffecho a; false; echo b", "a\n", 1),
        ("# not the first line\n#!/bin/sh\nfalse; echo a", "", 1),
        ("false || echo a; if false; then :; fi; set +e; false; echo b", "a\nb\n", 0),
        ("yes | head -n 1; if yes | grep -q y; then echo found; fi", "y\nfound\n", 0),
        (f"#!/bin/sh\n{FAILS_MIDWAY}", "finished\n", 0),
        ("#!/bin/sh -e\nfalse; echo a", "", 1),
        (f"{PYTHON}\n{PRINT_LINE}; sys.exit(9)", "2\n", 9),
        (f"\ufeff{PYTHON}\n{PRINT_LINE}", "2\n", 0),
        (f"\n \n  {PYTHON}\n{PRINT_LINE}", "4\n", 0),
    ],
)
def test_a_script_stops_at_its_first_failure_unless_it_has_a_shebang(tmp_path, place, script, printed, code):
    done = run(task_spec(script=script, **place).runnables[0], tmp_path)
    assert (done.stdout, done.returncode) == (printed, code)


@on_the_vm_and_in_an_image
def test_an_error_names_the_line_that_the_user_wrote(tmp_path, place):
    done = run(task_spec(script="true\n\nnosuchaligner", **place).runnables[0], tmp_path)
    assert " 3: nosuchaligner" in done.stderr


@on_the_vm_and_in_an_image
@pytest.mark.parametrize("shape", [{}, {"array": {"count": 2}}, {"gang": {"nodes": 2}}])
def test_every_kind_of_step_stops_at_its_first_failure(tmp_path, place, shape):
    steps = [{"script": FAILS_MIDWAY} | kind for kind in ({"background": True}, {}, {"alwaysRun": True})]
    runnables = submitted(Simulation(task={"steps": steps} | place, **shape)).task_groups[0].task_spec.runnables
    ours = [each for each in runnables if not each.barrier.name][-3:]
    assert [run(each, tmp_path).returncode for each in ours] == [127] * 3


@pytest.mark.parametrize("hosts", ["node-b\nnode-a\n", "node-b", "node-b slots=4\n"])
def test_the_leader_is_the_first_host_for_scripts_and_for_an_images_own_entrypoint(tmp_path, hosts):
    (file := tmp_path / "hosts").write_text(hosts)
    steps = [{"image": "distroless", "args": ["$(false)"]}, {"script": 'echo "$TASK_LEADER"'}]
    job = submitted(Simulation(task={"steps": steps}, gang={"nodes": 2}))
    _, save, image, _, script, _ = job.task_groups[0].task_spec.runnables
    assert run(script, tmp_path, BATCH_HOSTS_FILE=str(file), PATH="/none").stdout == "node-b\n"
    assert run(save, tmp_path, BATCH_HOSTS_FILE=str(file), PATH="/none").returncode == 0
    assert (tmp_path / "hosts.env").read_text() == "TASK_LEADER=node-b\n"
    assert (image.container.entrypoint, list(image.container.commands)) == ("", ["$(false)"])
    assert "--env-file /etc/cloudbatch-taskgroup-hosts.env" in image.container.options


def test_a_shebang_in_an_image_leaves_the_tasks_variables_alone_and_needs_none_of_them(tmp_path):
    script = '#!/bin/sh\necho "$file $PATH $TMPDIR"; /bin/rm "$0"'
    runnable = task_spec(image="debian", script=script).runnables[0]
    assert run(runnable, tmp_path, file="a.bam", PATH="/opt", TMPDIR="/no/such").stdout == "a.bam /opt /no/such\n"


@pytest.mark.parametrize("script", ['echo "it\'s" 2; exit 3', f'{PYTHON}\nprint("it\'s", 2); raise SystemExit(3)'])
@pytest.mark.parametrize("kind", [{}, {"background": True, "ignoreFailure": True}])
def test_an_always_run_step_runs_only_with_every_volume(tmp_path, script, kind):
    for name in ("mkdir", "mount"):
        (tmp_path / name).write_text(f'#!/bin/sh\ncase "{name} $*" in $BROKEN) exit 32; esac')
        (tmp_path / name).chmod(0o755)
    steps = [{"script": "true"}, {"script": script, "alwaysRun": True} | kind]
    binds, _, step = task_spec(steps=steps, volumes=[BUCKET, SHARE, SCRATCH]).runnables

    done = run(step, tmp_path, BROKEN="")
    assert (done.stdout, done.stderr, done.returncode) == ("it's 2\n", "", 3)
    for broken in (
        "mount --bind * /in",
        "mount --bind * /scratch",
        "mount --bind * /share",
        "mkdir * /share",
        "*,ro *",
    ):
        assert run(binds, tmp_path, BROKEN=broken).returncode == 32
        done = run(step, tmp_path, BROKEN=broken)
        assert (done.stdout, done.returncode) == ("", 1)
        assert "a volume could not be mounted" in done.stderr


def test_an_always_run_container_gets_its_volumes_from_batchs_mounts_and_not_from_the_binds():
    steps = [{"script": "true"}, {"image": "debian", "alwaysRun": True}]
    spec = task_spec(steps=steps, volumes=[SHARE])
    assert list(spec.runnables[2].container.volumes) == [f"{spec.volumes[0].mount_path}:/share"]
