"""The GitHub Actions workflow: its lint, and the step that checks a tag and packages the chart."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.deploy.programs import CHART, ROOT, by_name, find, run, template

WORKFLOW = ROOT / ".github" / "workflows" / "ci.yaml"
JOBS = yaml.safe_load(WORKFLOW.read_text())["jobs"]
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def lint(text):
    return run("actionlint", f"-shellcheck={find('shellcheck')}", "-", stdin=text, check=False)


def test_the_workflow_lints():
    done = lint(WORKFLOW.read_text())
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("needs: checks", "needs: cheques", "does not exist"),
        ('"$TARGET"', '"${{ github.head_ref }}"', "potentially untrusted"),
        ('push "$IMAGE:$VERSION"', "push $IMAGE:$VERSION", "SC2086"),
    ],
)
def test_the_lint_can_fail(right, wrong, words):
    done = lint(WORKFLOW.read_text().replace(right, wrong))
    assert done.returncode == 1
    assert words in done.stdout


@pytest.fixture
def checkout(tmp_path):
    for path in (ROOT / "pyproject.toml", ROOT / "deploy" / "release.py", CHART):
        copy = tmp_path / path.relative_to(ROOT)
        copy.parent.mkdir(exist_ok=True)
        (shutil.copytree if path.is_dir() else shutil.copy)(path, copy)
    return tmp_path


def package(checkout, tag):
    """With Helm 3, as on GitHub's runners."""
    (script,) = [step["run"] for step in JOBS["publish"]["steps"] if step.get("id") == "package"]
    env = {
        "PATH": os.pathsep.join([str(find("helm 3").parent), str(Path(sys.executable).parent), os.defpath]),
        "HOME": checkout,
        "REGISTRY": "registry.example.com",
        "RUNNER_TEMP": checkout,
        "GITHUB_ENV": checkout / "env",
        "GITHUB_REPOSITORY": "Acme/BatchWarden",
        "GITHUB_REF_NAME": tag,
    }
    return subprocess.run(["bash", "-ec", script], cwd=checkout, env=env, capture_output=True, text=True)


def test_the_published_chart_names_the_published_image_in_lower_case(checkout):
    done = package(checkout, f"v{VERSION}")
    assert done.returncode == 0, done.stderr
    image = "registry.example.com/acme/batchwarden"
    assert (checkout / "env").read_text().split() == [f"IMAGE={image}", f"VERSION={VERSION}"]
    objects = by_name(template({"installationId": "prod-eu"}, checkout / f"batchwarden-{VERSION}.tgz").stdout)
    (container,) = objects["Deployment", "batchwarden"]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"{image}:{VERSION}"


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("pyproject.toml", 'version = "'),
        ("charts/batchwarden/Chart.yaml", "version: "),
        ("charts/batchwarden/Chart.yaml", "appVersion: "),
    ],
)
def test_a_version_that_differs_from_the_tag_stops_the_release(checkout, file, line):
    path = checkout / file
    path.write_text(path.read_text().replace(f"\n{line}", f"\n{line}9"))
    done = package(checkout, f"v{VERSION}")
    assert done.returncode == 1
    assert f"in {path.name} is 9{VERSION}. Make them agree" in done.stderr


@pytest.mark.parametrize("tag", [VERSION, f"v{VERSION}-rc1", "v$(true)"])
def test_any_other_tag_stops_the_release(checkout, tag):
    done = package(checkout, tag)
    assert done.returncode == 1
    assert f"'{tag}' is not a version tag" in done.stderr
