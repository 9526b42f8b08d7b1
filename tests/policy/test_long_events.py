"""Reading Google's text takes time in proportion to its length. Nothing here is timed."""

import ast
import importlib
import inspect
import pkgutil
import re

import pytest

from batchwarden.policy import diagnosis as package
from batchwarden.policy.diagnosis.diagnosis import explain_refusal
from tests.policy.test_diagnosis import diagnosis

READERS = [
    *(module.name for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")),
    *(f"batchwarden.gcp.{name}" for name in ("errors", "http", "messages", "log_reader")),
    "batchwarden.task_logs",
]


def patterns_in(value):
    if isinstance(value, re.Pattern):
        yield value
    elif isinstance(value, tuple | list | dict):
        for part in value.items() if isinstance(value, dict) else value:
            yield from patterns_in(part)


def is_bounded(pattern):
    """If so, the work at each position of a text is bounded too."""
    operators = re.sub(r"\\.|\[(?:\\.|[^\]\\])+\]", "x", pattern)
    return not re.search(r"[*+]|,\}", operators)


def test_the_check_tells_bounded_from_unbounded():
    assert all(map(is_bounded, [r"\S{1,9}", r"[+*]\+\*", r"[\]+]?"]))
    assert not any(map(is_bounded, [r"\S+ x", r"due to [\w ]*", r"(?:a{1,2}){2,}", r"\\+"]))


@pytest.mark.parametrize("name", READERS)
def test_every_repeat_in_every_pattern_has_a_bound(name):
    module = importlib.import_module(name)
    patterns = list(patterns_in([value for key, value in vars(module).items() if not key.startswith("__")]))
    assert [found.pattern for found in patterns if not is_bounded(found.pattern)] == [], r"write \S{1,200} for \S+"
    calls = [
        node
        for node in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("re.")
    ]
    assert len(calls) <= len(patterns), "compile each pattern at the top of the module, where this test sees it"


@pytest.mark.parametrize("unit", ["a-", "due to ", "constraints/", "9"])
def test_an_event_of_a_megabyte_is_read(unit):
    """A quadratic pattern would take from minutes to hours."""
    text = f"task with index {unit * (2**20 // len(unit))}"
    if unit == "a-":
        assert not explain_refusal(text).blames_candidate
        text += " exit code 3"
    assert diagnosis("FAILED", text).cause == ("ApplicationError" if unit == "a-" else "Unknown")
