"""The guide for platform teams: its values make the classes and roles that its manifests and commands count on."""

import re

import pytest
import yaml

from batchwarden.api import CLASS_KIND, JOB_KIND
from tests.deploy.programs import CHART, ROOT, documents, rendered
from tests.support.commands import answer, invoke

GUIDE = (ROOT / "docs/guides/platform-teams.md").read_text(encoding="utf-8")
BLOCKS = [
    found for block in re.findall(r"^```yaml\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL) for found in documents(block)
]
MANIFESTS = [block for block in BLOCKS if "kind" in block]


@pytest.fixture(scope="module")
def objects():
    values = {key: value for block in BLOCKS if "kind" not in block for key, value in block.items()}
    return [*rendered(**values, crds={"install": False}).values(), *MANIFESTS]


def of_kind(objects, *kinds):
    return [found for found in objects if found["kind"] in kinds]


def test_the_classes_admit_the_job_and_refuse_an_h100_in_the_words_shown(objects):
    classes, (job,) = of_kind(objects, CLASS_KIND), of_kind(objects, JOB_KIND)
    assert len(classes) == 2
    assert answer("validate", "-", stdin=[*classes, job])["problems"] == []
    big = job | {"spec": job["spec"] | {"machines": [{"gpu": {"type": "nvidia-h100-80gb"}}]}}
    (refused,) = answer("render", "-", stdin=[*classes, big])["jobs"]
    assert refused["refusal"]["message"] in GUIDE
    assert invoke("validate", "--strict", "-", stdin=[*classes, big]).exit_code == 1


def test_every_role_and_alert_that_is_named_exists(objects):
    roles = {role["metadata"]["name"] for role in of_kind(objects, "ClusterRole")}
    assert (
        set(re.findall(r"batchwarden-[a-z-]+", GUIDE))
        == {"batchwarden-edit", "batchwarden-view", "batchwarden-on-call"}
        <= roles
    )
    rules = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"][0]["rules"]
    severities = {rule["alert"]: rule["labels"]["severity"] for rule in rules}
    rows = re.findall(r"^\| (`Batchwarden.*?) \| (\w+) \|", GUIDE, re.MULTILINE)
    named = {alert: severity for alerts, severity in rows for alert in re.findall(r"\w+", alerts)}
    assert len(named) == 4
    assert named.items() <= severities.items()
