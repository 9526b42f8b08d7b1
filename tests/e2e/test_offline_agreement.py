"""`validate` accepts exactly what the API server does, and reads YAML as kubectl does."""

import json
import os
import random
from collections import Counter

import pytest
from jsonschema import Draft7Validator

from batchwarden.api import API_VERSION, JOB_KIND
from batchwarden.api.crd import RESOURCES
from batchwarden.files.problems import Unreadable
from batchwarden.files.reader import parse
from batchwarden.files.writer import to_yaml
from batchwarden.kube.errors import ClusterError
from batchwarden.offline.manifests import Input
from batchwarden.offline.metadata import is_namespace
from batchwarden.offline.outlook import look_ahead
from tests.e2e.harness import kubectl
from tests.support.generated import EDITOR_SCHEMAS, manifest_with, mutations, places, replaced, value_at
from tests.support.manifests import job_spec, manifest

# For each field. 100 tries every mutation, which takes some minutes.
MUTATIONS = int(os.environ.get("MUTATIONS", "2"))
KINDS = {resource.kind: resource for resource in RESOURCES}


def refusal(box, path, body):
    try:
        box.control_plane.api.request("POST", f"{path}?dryRun=All&fieldValidation=Strict", body)
    except ClusterError as error:
        return str(error)
    return None


def agreed_verdict(box, kind, body):
    """Whether both accept it."""
    resource = KINDS[kind]
    scope = "/namespaces/default" if resource.scope == "Namespaced" else ""
    text = json.dumps(body)
    # kubectl sends 3.0 as 3.
    sent = json.loads(text, parse_float=lambda number: int(float(number)) if number.endswith(".0") else float(number))
    server = refusal(box, f"/apis/{API_VERSION}{scope}/{resource.plural}", sent)
    found = Input()
    found.add(parse(text.encode(), "probe"))
    look_ahead(found.manifests, None)
    (ours,) = found.manifests
    assert ours.is_valid == (server is None), (text[:2000], server, ours.problems)
    if ours.is_valid and "null" not in text:
        Draft7Validator(EDITOR_SCHEMAS[kind]).validate(body)
    return ours.is_valid


@pytest.mark.parametrize("kind", KINDS)
def test_generated_manifests(box, kind):
    seeded, verdicts, unreached = random.Random(f"{kind}{MUTATIONS}"), Counter(), []
    fields = dict(places(EDITOR_SCHEMAS[kind]["properties"]["spec"], ("spec",)))
    if len(template := [path for path in fields if "spec" in path[1:-1]]) > 8 * MUTATIONS:
        for path in seeded.sample(template, len(template) - 8 * MUTATIONS):  # tried in full under their own kind
            del fields[path]
    for path, schema in fields.items():
        # A fault shows only in a manifest that has no other.
        tries = (manifest_with(kind, path, seeded, seeded.choice([0.1, 0.3, 0.5])) for _ in range(500))
        sound = next((body for n, body in enumerate(tries) if is_worth_asking(kind, body) or n < MUTATIONS // 3
                      if agreed_verdict(box, kind, body)), None)  # fmt: skip
        if sound is None:
            unreached.append(path)
            continue
        for values in mutations(value_at(sound, path), schema):
            for value in seeded.sample(values, min(len(values), MUTATIONS if ... in values else MUTATIONS // 2)):
                verdicts[agreed_verdict(box, kind, replaced(sound, path, value))] += 1
    print(kind, len(fields), verdicts, unreached)
    assert len(unreached) <= len(fields) // 20, unreached
    assert min(verdicts[True], verdicts[False]) >= len(fields) // 8


def is_worth_asking(kind, body):
    try:
        return KINDS[kind].spec.model_validate(body["spec"])
    except ValueError:
        return None


OWNER = {"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": "1"}
NAMES = ["a", "7", "a.b-c", "A", "a_b", "-a", "a-", "a.", "a..b", "a.-b", "é", "a\n", "a/b", "", "a" * 63, "a" * 64]
NAMES += ["a" * 253, "a" * 254]
KEYS = [*NAMES, "acme.com/A_b", "Acme.com/a", "/a", "a/", "a/b/c", f"{'a' * 253}/a", f"{'a' * 254}/a"]
METADATA = [
    *({"generateName": name, "name": None} for name in NAMES),
    *({field: {key: "x"}} for field in ("labels", "annotations") for key in KEYS),
    *({"labels": {"a": value}} for value in [*NAMES, None, 1, True, {}]),
    *({"annotations": {"a": value}} for value in ["any\nthing", None, 1.5, "é" * 131071, "é" * 131072]),
    *({"finalizers": names} for names in (["a.b/c"], ["a"], ["a b"], [1], ["orphan", "foregroundDeletion"], "a")),
    *({"creationTimestamp": time} for time in (None, "2026-01-01T00:00:00Z", "2026-01-01", "2026-13-01T00:00:00Z")),
    *({"ownerReferences": [OWNER | change]} for change in ({}, {"uid": ""}, {"apiVersion": "a/b/c"}, {"x": 1})),
    {"ownerReferences": [OWNER | {"controller": True, "uid": uid} for uid in "12"]},
    *({field: value} for field in ("labels", "label", "generation", "uid") for value in (None, "a", 1, [])),
]


def test_metadata_and_the_envelope(box):
    sound = manifest(JOB_KIND, "probe", job_spec())
    bodies = [sound | {"metadata": sound["metadata"] | change} for change in METADATA]
    bodies += [replaced(sound, (field,), value) for field in ("metadata", "spec") for value in (..., None, {}, [], 1)]
    bodies += [sound | {"status": status} for status in (None, {}, {"phase": "Odd"}, {"phase": 1}, {"odd": 1})]
    bodies += [sound | {"task": {}}, sound | {"kind": "Batchjob"}, sound | {"apiVersion": "batchwarden.dev/v1"}]
    verdicts = Counter(agreed_verdict(box, JOB_KIND, body) for body in bodies)
    assert min(verdicts[True], verdicts[False]) > 30


@pytest.mark.parametrize("kind", KINDS)
def test_names(box, kind):
    seeded = random.Random(0)
    sound = next(
        body for _ in range(500) if is_worth_asking(kind, body := manifest_with(kind, ("spec",), seeded, richness=0.2))
    )
    assert {agreed_verdict(box, kind, sound | {"metadata": {"name": name}}) for name in NAMES} == {True, False}


def test_namespaces(box):
    for name in NAMES:
        assert is_namespace(name) == (refusal(box, "/api/v1/namespaces", {"metadata": {"name": name}}) is None), name


HEAD = f"apiVersion: {API_VERSION}\nkind: BatchJob\nmetadata: {{name: probe}}\n"
UNQUOTED = [
    *[
        "y",
        "N",
        "yes",
        "NO",
        "On",
        "oFF",
        "True",
        "tRUE",
        "~",
        "null",
        "Null",
        "nULL",
        "1.10",
        "1.",
        ".5",
        "-.5",
        "+1",
        "-0",
        "1e3",
        "1E+3",
        "1.5e-3",
        "1e",
        "0755",
        "0o17",
        "089",
        "0x1F",
    ],
    *[
        "0X1f",
        "-0x1",
        "0b11",
        "0b2",
        "1_000",
        "_1",
        "1_",
        "._5",
        ".5_5",
        "1:30",
        "1:30.5",
        "2026-01-31",
        "2026-01-31T09:00:00Z",
        "1.2.3",
        "=",
        "<<",
        "-",
        "--",
        ".",
    ],
    *["9223372036854775807", "1e400", "1e21", "0.1e1", "٣", "+", "0x", "00", "1,000", "$HOME", "a#b"],
    *["!!str 1", "!!int '1'", "!!float 1", "!!binary aGk=", "! grep a", "!odd 1", "a # b", r'"\x41\u00e9"'],
    *["|\n    a\n\n", "|+\n    a\n\n", ">-\n    a\n    b", "{<<: {a: 1}, a: 2}", "{a: 2, <<: {a: 1}}"],
    *["{<<: [{a: 1}, {a: 2, b: 2}]}", "{on: 1, 1.10: 2, 0x10: 3}", "[&a {b: 1}, *a]"],
]


def as_kubectl_reads(box, data):
    path = box.folder / "probe.yaml"
    path.write_bytes(data)
    done = kubectl(box, "create", "--dry-run=client", "--validate=false", "-o=json", "-f", str(path), check=False)
    return [document.value for document in parse(done.stdout.encode(), "").documents] if not done.returncode else None


def test_unquoted_values_mean_what_they_do_to_kubectl(box):
    values = [f"'{value}'" if value == "-" else value for value in UNQUOTED]
    text = HEAD + "spec:\n" + "".join(f"  v{i}: {value}\n" for i, value in enumerate(values))
    (theirs,), (ours,) = as_kubectl_reads(box, text.encode()), parse(text.encode(), "").documents
    assert json.dumps(ours.value["spec"], indent=0, sort_keys=True) == json.dumps(
        theirs["spec"], indent=0, sort_keys=True
    )


def test_kubectl_reads_back_the_scripts_that_we_write(box):
    chance, pieces = random.Random(1), [*" \t\n\n#:-a'é\xa0😀\u200d", "---", "...", "\r", "\x85", "\u2028", "\ufeff"]
    scripts = ["".join(chance.choices(pieces, k=chance.randrange(1, 7))) for _ in range(1000)]
    spec = {"list": scripts, "maps": [{"script": script} for script in scripts], "last": "a\n\n"}
    bodies = [manifest(JOB_KIND, name, spec) for name in "ab"]
    text = to_yaml(bodies[0]) + "---\n" + to_yaml(bodies[1], ascii_only=True)
    assert [body["spec"] for body in as_kubectl_reads(box, text.encode())] == [spec, spec]
    assert [document.value for document in parse(text.encode(), "").documents] == bodies


def test_kubectl_reads_back_what_we_write(box):
    body = manifest(JOB_KIND, "probe", {text: text for text in [*UNQUOTED, "é\x1b\u202e😀", "a \n\tb\n", "a?"]})
    assert as_kubectl_reads(box, to_yaml(body).encode())[0]["spec"] == body["spec"]


SOUND = HEAD + "spec:\n  task:\n    script: |\n      echo é"
FILES = {
    "no last newline": SOUND.encode(),
    "from PowerShell": SOUND.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": SOUND.encode("utf-16-le"),
    "a code page": SOUND.encode("cp1252"),
    "joined with their marks": b"\n---\n".join([SOUND.encode("utf-8-sig")] * 2),
    "a directive": f"%YAML 1.1\n---\n{SOUND}".encode(),
    "a document on its marker's line": f"--- {json.dumps(manifest(JOB_KIND, 'a', job_spec()))}".encode(),
    "a question mark in brackets": f"{HEAD}spec: {{task: {{script: what?}}}}".encode(),
    "a JSON stream": json.dumps(manifest(JOB_KIND, "a", {"task": {"script": "😀"}}), indent="\t").encode() * 2,
    "a JSON list": json.dumps([manifest(JOB_KIND, "a", job_spec())]).encode(),
    "a tab": SOUND.replace("  task", "\ttask").encode(),
}


@pytest.mark.parametrize("form", FILES)
def test_files_are_read_or_refused_as_by_kubectl(box, form):
    found = Input()
    try:
        found.add(parse(FILES[form], form))
    except Unreadable as error:
        found.stray_problems.append(error.problem)
    theirs = as_kubectl_reads(box, FILES[form])
    ours = None if found.stray_problems else [manifest.body["spec"] for manifest in found.manifests]
    assert ours == (theirs and [body["spec"] for body in theirs])
