import subprocess
from pathlib import Path

import pytest

from batchwarden.sandbox.binaries import fetch_programs
from tests.emulator.conftest import clock, emulator, world  # noqa: F401 (fixtures)
from tests.emulator.support import REGION

# Before changing it, check in the new source that OFFLINE still covers every caller of `gce_cache` and `gce.Metadata`.
VERSION = "588.0.0"
OFFLINE = {
    "CLOUDSDK_AUTH_DISABLE_CREDENTIALS": "true",
    "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
    "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
    "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
    # Without this, gcloud probes the metadata server all the same, to fill in its User-Agent.
    "CLOUDSDK_METRICS_ENVIRONMENT": "emulator",
    "CLOUDSDK_SURVEY_DISABLE_PROMPTS": "true",
    "CLOUDSDK_CORE_DISABLE_PROMPTS": "true",
}


@pytest.fixture
def gcloud(emulator, tmp_path):  # noqa: F811
    """Runs `gcloud batch ...` with none of the user's environment or configuration."""
    programs = fetch_programs(f"google-cloud-sdk-{VERSION}", [f"google-cloud-sdk=={VERSION}"])
    script = (programs / "gcloud").resolve().parents[1] / "lib" / "gcloud.py"
    command = [programs / "python3", "-S", Path(__file__).with_name("loopback_only.py"), script, "batch"]
    env = OFFLINE | {
        "HOME": str(tmp_path),
        "PATH": f"{programs}:/usr/bin:/bin",
        "CLOUDSDK_CONFIG": str(tmp_path / "gcloud"),
        "CLOUDSDK_CORE_PROJECT": "demo",
        "CLOUDSDK_BATCH_LOCATION": REGION,
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_BATCH": f"http://{emulator.api_address}/",
    }

    def run(*arguments, stdin="", exit_code=0):
        done = subprocess.run([*command, *arguments], input=stdin, env=env, capture_output=True, text=True)
        assert done.returncode == exit_code, done.stderr
        return done.stderr if exit_code else done.stdout

    return run
