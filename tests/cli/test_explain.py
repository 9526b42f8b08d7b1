import json
import re

import pytest
import yaml
from typer.testing import CliRunner

from batchwarden.cli.main import app
from tests.support.manifests import as_json, field_cases

CASES = {case["id"]: case for case in field_cases("job-statuses.json")}
SAMPLE = CASES["tasks-fail-differently"]


@pytest.fixture
def explain(tmp_path):
    def run(job, tasks=None, *flags):
        (tmp_path / "job").write_bytes(job)
        if tasks is not None:
            (tmp_path / "tasks").write_bytes(tasks)
            flags = ("--tasks", str(tmp_path / "tasks"), *flags)
        return CliRunner().invoke(app, ["explain", str(tmp_path / "job"), *flags], catch_exceptions=False)

    return run


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_field_case(explain, case):
    tasks = as_json(case["tasks"]) if "tasks" in case else None
    answer = json.loads(explain(as_json(case["job"]), tasks, "-o", "json").stdout)
    assert answer.keys() == {"cause", "exitCode", "finished", "quota", "zone", "message"}
    expect = dict(case["expect"])
    assert [word for word in expect.pop("messageHas", ()) if word not in answer["message"]] == []
    assert [word for word in expect.pop("messageLacks", ()) if word in answer["message"].lower()] == []
    assert {key: answer[key] for key in expect} == expect
    assert answer["quota"] == case["expect"].get("quota")


def as_yaml(value):
    return yaml.safe_dump_all(value if isinstance(value, list) else [value], explicit_start=True)


FORMS = {
    "YAML": lambda value: as_yaml(value).encode(),
    "YAML with bare times": lambda value: as_yaml(value).replace("'2025", "2025").replace("Z'", "Z").encode(),
    "times as other tools write them": lambda value: re.sub(rb"(\d)T([\d:.]+)Z", rb"\1 \2+0000", as_json(value)),
    "YAML from PowerShell": lambda value: as_yaml(value).replace("\n", "\r\n").encode("utf-16"),
    "YAML with anchors, comments and empty documents": lambda value: (
        f"---\n# saved today\n{as_yaml(value)}---\n".replace("\nstatus:", "\nx: &s {}\nstatus:\n  <<: *s").encode()
    ),
    "JSON with a BOM": lambda value: b"\xef\xbb\xbf" + as_json(value),
    "JSON with tabs": lambda value: json.dumps(value, indent="\t").encode(),
    "snake_case": lambda value: as_json(value).replace(b"statusEvents", b"status_events"),
    "numeric enums": lambda value: as_json(value).replace(b'"FAILED",', b"4," if isinstance(value, list) else b"5,"),
    "a REST page": lambda value: as_json({"tasks": value} if isinstance(value, list) else {"jobs": [value]}),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(explain, form):
    result = explain(FORMS[form](SAMPLE["job"]), FORMS[form](SAMPLE["tasks"]))
    assert result.stdout.startswith("OutOfMemory (finished): Task 1 was killed in us-central1-b with exit code 137")


def test_an_empty_list_of_tasks_is_pointed_out(explain):
    result = explain(as_json(SAMPLE["job"]), b"")
    assert (result.exit_code, result.stdout) == (0, explain(as_json(SAMPLE["job"])).stdout)
    assert "holds no tasks" in result.stderr


def test_standard_input():
    result = CliRunner().invoke(app, ["explain", "-"], input=as_json(CASES["quota-limit-zero"]["job"]))
    assert result.stdout == "QuotaExceeded (not finished): Quota GPUS_PER_GPU_FAMILY in us-central1 has a limit of 0.\n"


@pytest.mark.parametrize(
    ("job", "tasks", "words"),
    [
        (b"", None, "no jobs"),
        (b"NAME  STATE\njob   FAILED\n", None, "plain text or a table"),
        (as_json(SAMPLE["job"])[:-20], None, "not valid JSON"),
        (b"[" * 100_000, None, "nested more than 100 deep"),
        (as_yaml(SAMPLE["job"]).removeprefix("---").encode() * 2, None, "duplicate key"),
        (b"status:\n\tstate: FAILED", None, "line 2: not valid YAML: a tab"),
        (as_json([SAMPLE["job"]] * 2), None, "2 jobs"),
        (as_json(SAMPLE["tasks"][0]), None, "belongs after --tasks"),
        (b'{"taskGroups": []}', None, "no status.state"),
        (b'{"kind": "BatchJob", "status": {}}', None, "status.message"),
        (b'{"status": {"statusEvents": [{"eventTime": "noon"}]}}', None, "eventTime"),
        (
            as_json(SAMPLE["job"] | {"name": "projects/p/locations/r/jobs/other"}),
            as_json(SAMPLE["tasks"]),
            "not one of",
        ),
        (as_json(SAMPLE["job"]), b'{"name": "projects/p/locations/r/jobs/j"}', "other than tasks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_wrong_file_gets_told_what_to_give(explain, job, tasks, words):
    result = explain(job, tasks)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr
    assert "Give the output of `gcloud batch" in result.stderr


def test_a_missing_file():
    result = CliRunner().invoke(app, ["explain", "nowhere.json"])
    assert (result.exit_code, result.stderr) == (2, "error: nowhere.json: No such file or directory\n")
