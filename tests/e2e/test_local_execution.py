import pytest
import yaml

from batchwarden.sandbox.examples import examples_folder


@pytest.fixture
def executing(tenant):
    tenant.emulator.set_execute(True)
    yield tenant
    tenant.emulator.set_execute(False)


def test_the_example_really_fails_once(executing, capsys):
    executing.apply(**yaml.safe_load((examples_folder() / "local-script.yaml").read_text())["spec"])
    status = executing.wait(phase="Succeeded")
    assert [attempt.get("exitCode") or 0 for attempt in status["attempts"]] == [75, 0]
    assert "/0] attempt 2: fetching NA12878\n" in capsys.readouterr().err


def test_a_task_with_an_image_really_runs_or_says_why_it_cannot(executing, tmp_path):
    volumes = [{"scratch": {"size": "10Gi"}, "mountPath": str(tmp_path / "scratch")}]
    executing.apply("fails", task={"image": "ubuntu", "script": "nosuchaligner > out.bam; echo finished"})
    executing.apply("succeeds", task={"image": "ubuntu", "script": '#!/bin/sh\nfalse; [ "$1" = a ]', "args": ["a"]})
    refused = {
        "mounts": ({"script": "true", "volumes": volumes}, "volumes"),
        "binds": ({"image": "ubuntu", "script": "true", "volumes": volumes}, "volumes"),
        "bare": ({"image": "ubuntu"}, "an image with no script or command"),
    }
    for name, (task, _) in refused.items():
        executing.apply(name, task=task)

    assert executing.wait("fails", phase="Failed")["attempts"][0]["exitCode"] == 127
    executing.wait("succeeds", phase="Succeeded")
    for name, (_, why) in refused.items():
        assert f"this job has {why}" in executing.wait(name, reason="Misconfigured")["message"]
    assert list(tmp_path.iterdir()) == []
