"""Writes YAML that kubectl reads back unchanged, and that is safe to print."""

import math
import re

import yaml

from batchwarden.files.scalars import resolve

# What YAML can hold only as an escape, or reads as a line break, and the marks that make a terminal reorder text.
_NEEDS_AN_ESCAPE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def analyze_scalar(self, scalar: str) -> yaml.emitter.ScalarAnalysis:
        """Left to itself, PyYAML puts a whole script on one line for a tab or a trailing space."""
        analysis: yaml.emitter.ScalarAnalysis = super().analyze_scalar(scalar)
        analysis.allow_block = bool(self.allow_unicode) or scalar.isascii()
        return analysis

    def determine_block_hints(self, text: str) -> str:
        """kubectl can't work out the indentation of a block that starts with a tab, so it is stated, as for a space."""
        hints: str = super().determine_block_hints(re.sub("^\t", " ", text))
        return hints

    def write_double_quoted(self, text: str, split: bool = True) -> None:
        """PyYAML would let the marks that reorder text through."""
        allowed = self.allow_unicode
        self.allow_unicode = allowed and not _NEEDS_AN_ESCAPE.search(text)
        super().write_double_quoted(text, split)
        self.allow_unicode = allowed


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    style = "|" if "\n" in text else None
    if _NEEDS_AN_ESCAPE.search(text) or (style is None and resolve(text) is not text):
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def to_yaml(value: object, *, ascii_only: bool = False) -> str:
    """Text of several lines is a block, unless it needs an escape. Output that isn't UTF-8 needs `ascii_only`."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=math.inf, allow_unicode=not ascii_only)
