"""Turns a parser's error into advice on what to write."""

import json
import re

import yaml

from batchwarden.files.problems import Problem, line_of

# A parser takes these for the start of a value, and fails only some lines later.
_DELAYED_CAUSES = {
    r"(^[ \t]*|, *)(//|/\*)": "neither JSON nor YAML has // comments; remove this one, or start it with # in YAML",
    r"\w:\xa0": "a no-break space, as pasted from a web page, follows this colon; write a plain space",
}
_OPENS_LIKE_JSON = re.compile(r'[\s\[{]*("|$)')

YamlError = yaml.MarkedYAMLError | yaml.reader.ReaderError


def syntax_problem(file: str, text: str, yaml_error: YamlError, json_error: json.JSONDecodeError | None) -> Problem:
    """`json_error` is given if the text was tried as JSON first."""
    if isinstance(yaml_error, yaml.reader.ReaderError):
        code = yaml_error.character
        message = f"the control character U+{code:04X} can't be in a YAML or JSON file; remove it"
        return Problem(file, line_of(text, text.find(chr(code))), message)
    if json_error and _OPENS_LIKE_JSON.match(text):
        problem = Problem(file, json_error.lineno, f"not valid JSON: {json_error.msg.removesuffix(' at')}")
    else:
        problem = _yaml_problem(text, file, yaml_error)
    return _earlier_cause(text, problem) or problem


def _earlier_cause(text: str, problem: Problem) -> Problem | None:
    for pattern, cause in _DELAYED_CAUSES.items():
        match = re.search(pattern, text, re.MULTILINE)
        if match and 0 <= (problem.line or 0) - (line := line_of(text, match.start())) <= 3:
            return Problem(problem.file, line, cause)
    return None


def _yaml_problem(text: str, file: str, error: yaml.MarkedYAMLError) -> Problem:
    lines = text.split("\n")
    marks = [min(mark.line, len(lines) - 2) for mark in (error.problem_mark, error.context_mark) if mark]
    for number in marks:
        if cause := _likely_cause(lines[number], error.problem or ""):
            return Problem(file, number + 1, f"not valid YAML: {cause}")
    began = f" ({error.context} that starts on line {marks[-1] + 1})" if len(set(marks)) > 1 else ""
    return Problem(file, marks[0] + 1, f"not valid YAML: {error.problem}{began}")


def _likely_cause(line: str, problem: str) -> str | None:
    if re.match(r"[ -]*\t", line):
        return "a tab indents this line; indent with spaces"
    if re.match(r"[ -]*[\xa0\u2000-\u200b\u3000]", line):
        return "a no-break space, as pasted from a web page, indents this line; indent with plain spaces"
    if line.startswith("```"):
        return "this is a Markdown code fence; remove it"
    if "{{" in line:
        return "this looks like a template; give its output, as from `helm template`"
    if re.match("<{7}|={7}|>{7}", line):
        return "this is the marker of a merge conflict; resolve it"
    if re.search(r"[:,\[-] *\*(?!\w)", line):
        return 'a value that starts with * is read as an alias; put it in quotes, as in "*"'
    if problem.startswith("mapping values are not allowed"):
        return "a colon and a space start a map here; put the value in quotes, or correct the indentation"
    if "unexpected ':'" in problem:
        return "a colon ends a value between brackets; write a value after it, or put the text in quotes"
    return None
