"""Where the YAML and JSON libraries, left to themselves, would differ from kubectl or lose a line number."""

import json

import pytest

from batchwarden.files.problems import Unreadable
from batchwarden.files.reader import parse


def documents(text, **limits):
    return parse(text.encode(), "f", **limits).documents


def values(text):
    return [document.value for document in documents(text)]


def flaws(text):
    return [str(flaw) for document in documents(text) for flaw in document.flaws]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("text", ["# é\na: é😀\n", '{\n\t"a": "é😀"\n}'], ids=["YAML", "JSON"])
def test_encodings_and_line_ends(text, newline, encoding):
    (document,) = parse(text.replace("\n", newline).encode(encoding), "f").documents
    assert (document.value, document.part("a").line) == ({"a": "é😀"}, 2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r'["\ud83d\ude00", "\ud83d", "\\ud83d", {"\ude00": "\/"}]', [["😀", "\ufffd", r"\ud83d", {"\ufffd": "/"}]]),
        ('["a\u2028 b\x85\x7f"]', [["a\u2028 b\x85\x7f"]]),
        ('\t{"a"\n:1}{"b":2}\n[3]', [{"a": 1}, {"b": 2}, [3]]),
        (json.dumps({"k" * 2000: 1}), [{"k" * 2000: 1}]),
        (f"[3.0, 1e3, 1.5, 1e400, NaN, {'9' * 5000}]", [[3, 1000, 1.5, "1e400", "NaN", "9" * 5000]]),
        ("{a: on}\n---\n[b] # YAML", [{"a": True}, ["b"]]),
        ("[&a 1, *a, &a 2, *a]", [[1, 1, 2, 2]]),
        ("[&a [&a 1, 2], *a]", [[[1, 2], 1]]),
        ("- &a on: 1\n- *a", [[{"true": 1}, True]]),
        ("- &a {x: 1}\n- &b {<<: *a, z: 2}\n- {<<: *b}", [[{"x": 1}, {"x": 1, "z": 2}, {"x": 1, "z": 2}]]),
        ("'<<': {a: 1}", [{"<<": {"a": 1}}]),
        ("- !!set {a}\n- !!python/object:os.system b", [[{"a": None}, "b"]]),
    ],
    ids=lambda value: ascii(value)[:24],
)  # fmt: skip
def test_values(text, expected):
    assert repr(values(text)) == repr(expected)


def test_a_value_has_the_line_of_its_key_in_each_of_several_json_documents():
    _, second = documents('{"a": "\\n"}\n{\n"a":\n{"b\\"":\n\n[\n1.10,\n"x"]},\n"c": 1}')
    paths = [(), ("a",), ("a", 'b"'), ("a", 'b"', 0), ("a", 'b"', 1), ("c",), ("a", "absent")]
    assert [second.problem(path, "").line for path in paths] == [2, 3, 4, 7, 8, 9, 3]
    assert second.not_text(("a", 'b"', 0)) == 'without quotes, 1.10 is read as the number 1.1; write "1.10"'


@pytest.mark.parametrize("key", ["k" * 2000, '"\\', "😀\u2028\x7f", "<<", "on"], ids=lambda key: ascii(key)[:12])
@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_json_that_yaml_parsers_refuse_has_lines_too(key, ensure_ascii):
    written = json.dumps(key, ensure_ascii=ensure_ascii)
    (document,) = documents(f'\t{{"a": {written},\r\t\n{written}\n:[\n1]}}')
    assert [document.part(key).line, document.part(key, 0).line] == [2, 4]


def test_an_alias_has_its_own_line_and_what_it_holds_has_the_anchors():
    (document,) = documents("- &a\n  x: 1\n- *a\n- <<: *a\n  z: 2")
    assert [document.part(*path).line for path in [(1,), (1, "x"), (2, "x"), (2, "z")]] == [3, 2, 2, 5]


@pytest.mark.parametrize("text", ['[{"a": {"b": 1,\n"\\u0062": 2}}]', "- a: &x {b: 1,\n    'b': 2}\n  c: *x"])
def test_a_duplicate_key_is_reported_once_and_the_last_wins(text):
    assert flaws(text) == ["f:2: [0].a.b: duplicate key, first on line 1; keep one"]
    assert values(text)[0][0]["a"] == {"b": 2}


def test_keys_are_duplicates_if_kubectl_reads_them_alike():
    assert "f:2: true: duplicate key, first on line 1" in flaws("true: 1\nyes: 2")[-1]


def test_an_anchor_ends_with_its_document():
    with pytest.raises(Unreadable, match=r"f:3: \*a is an alias with no finished anchor"):
        documents("&a x\n---\n*a")


@pytest.mark.parametrize(
    "nest",
    [
        lambda depth: "[" * depth + "]" * depth,
        lambda depth: '{"a":' * depth + "1" + "}" * depth,
        lambda depth: "- " * depth + "a",
        lambda depth: "- &a [[b]]\n" + "- " * (depth - 2) + "*a",
    ],
)
def test_the_limit_on_depth_is_exact(nest):
    assert documents(nest(100))
    with pytest.raises(Unreadable, match="nested more than 100 deep"):
        documents(nest(101))


@pytest.mark.parametrize(("item", "size"), [("1", 1), ('""', 1), ("[]", 1), ("null", 1), ('{"a":[true]}', 4), ("a", 1)])
def test_the_limit_on_values_is_exact(item, size):
    full = ",".join([item] * (62_496 // size) + ["1"] * 3)
    assert documents(f"[{full}]", max_mib=1)
    with pytest.raises(Unreadable, match="more than 62,500 keys and values"):
        documents(f"[{full},1]", max_mib=1)


def test_merges_count_as_aliases():
    anchored = "a: &a {" + ", ".join(f"k{number}: {'x' * 2**16}" for number in range(8)) + "}\n"
    with pytest.raises(Unreadable, match="f:34: aliases expand to more than"):
        documents(anchored + "b:\n" + "- <<: *a\n" * 1000)
