import json
import re
import subprocess
import sys

# In a process of its own, since it sets up the root logger.
PROGRAM = """
import logging
import kopf
from batchwarden.telemetry.logs import about, current_job, set_up_logging

set_up_logging(as_json=True)
log = logging.getLogger("batchwarden.test")
log.info("plain %s", 1)
log.warning("a transition", extra=about(("ml", "align"), "Preempted"))

body = kopf.Body({"metadata": {"namespace": "ml", "name": "odd"}, "spec": {"env": "a secret"}})
handler_log = kopf.LocalObjectLogger(body=body, settings=kopf.OperatorSettings())
handler_log.info("Handler succeeded.")
logging.getLogger("kopf.client").error("Request attempt failed: http://ada:a secret@proxy")
handler_log.error("Handler failed.")

current_job.set(("ml", "current"))
logging.getLogger("asyncio").error("uncaught", exc_info=ValueError("why"))
"""


def test_json_lines_have_the_documented_keys_and_none_of_kopfs_routine():
    output = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stderr
    records = [json.loads(line) for line in output.splitlines()]
    assert all(re.fullmatch(r"[-\d]{10}T[:\d]{8}\.\d{3}Z", record.pop("time")) for record in records)
    plain, transition, failure, uncaught = records
    assert plain == {"severity": "INFO", "message": "plain 1", "logger": "batchwarden.test"}
    assert transition == {
        "severity": "WARNING",
        "message": "a transition",
        "logger": "batchwarden.test",
        "namespace": "ml",
        "name": "align",
        "reason": "Preempted",
    }
    assert (failure["message"], failure["namespace"], failure["name"]) == ("Handler failed.", "ml", "odd")
    assert (uncaught["severity"], uncaught["name"], uncaught["exception"]) == ("ERROR", "current", "ValueError: why")
    assert "secret" not in output
