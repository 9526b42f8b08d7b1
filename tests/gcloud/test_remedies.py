"""gcloud's own parser reads the commands that `doctor` prints. None is run."""

import json
import shlex
import subprocess
from pathlib import Path

from batchwarden.sandbox.binaries import fetch_programs
from tests.doctor.faults import FAULTS
from tests.gcloud.conftest import OFFLINE, VERSION

PARSE = """
import json, sys
sys.path[:0] = [sys.argv[1], sys.argv[1] + "/third_party"]
from googlecloudsdk import gcloud_main
cli = gcloud_main.CreateCLI([])
for words in json.load(sys.stdin):
    try:
        cli.top_element.ai.parser.parse_args(words)
    except (Exception, SystemExit):
        print(" ".join(words))
"""
WRONG = ["projects list --no-such-flag", "projects lst", "billing projects link acme"]


def test_gcloud_takes_each_commands_words_and_flags(tmp_path):
    lines = {line for fault in FAULTS.values() if fault.fix for line in fault.fix.split(" && ")}
    lines.add("gcloud projects undelete acme")
    # conda-forge's gcloud lacks the beta component, and would try to download it.
    lines = {line for line in lines if not line.startswith("gcloud beta ")}
    commands = [shlex.split(line)[1:] for line in sorted(lines)] + [line.split() for line in WRONG]
    programs = fetch_programs(f"google-cloud-sdk-{VERSION}", [f"google-cloud-sdk=={VERSION}"])
    library = (programs / "gcloud").resolve().parents[1] / "lib"
    (tmp_path / "parse.py").write_text(PARSE)
    command = [programs / "python3", "-S", Path(__file__).with_name("loopback_only.py"), tmp_path / "parse.py", library]
    env = OFFLINE | {"HOME": str(tmp_path), "CLOUDSDK_CONFIG": str(tmp_path / "gcloud")}
    done = subprocess.run(command, input=json.dumps(commands), env=env, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == WRONG, done.stderr
