"""The install guide's shell blocks, in order, with programs that only print their arguments."""

import re
import shutil
import subprocess

import pytest

from tests.deploy.programs import ROOT

STAND_IN = """#!/bin/sh
case "$*" in "projects describe "*) echo 123456789 ;; *) echo "${0##*/} $*" ;; esac
"""


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    for program in ("gcloud", "helm", "kubectl", "docker", "pip", "batchwarden"):
        (folder / program).write_text(STAND_IN)
        (folder / program).chmod(0o755)
    guide = (ROOT / "docs/operating/install.md").read_text(encoding="utf-8")
    script = "".join(re.findall(r"^```sh\n(.*?)^```", guide, re.MULTILINE | re.DOTALL))
    shell = [shutil.which("sh"), "-euc", script]
    done = subprocess.run(shell, env={"PATH": str(folder)}, cwd=folder, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    ("creation", "account"),
    [
        ("service-accounts create runner", "runner@acme-batch."),
        ("service-accounts create batchwarden", "batchwarden@acme-batch."),
        ("services identity create", "service-123456789@gcp-sa-cloudbatch."),
    ],
)
def test_every_variable_is_set_and_every_account_created_before_its_use(commands, creation, account):
    created, used = (next(at for at, line in enumerate(commands) if text in line) for text in (creation, account))
    assert created < used
