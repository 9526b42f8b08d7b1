import pytest
import yaml

from batchwarden.files.writer import to_yaml


@pytest.mark.parametrize(
    "script", ["a\nb\n", "a\nb", "a \n\tb\t\n", "\ta\n", "  a\nb\n", "\na\n\n\n", "é\n日本\xa0語\n", "👩\u200d🔬 \n"]
)
def test_a_script_is_a_block(script):
    text = to_yaml({"script": script})
    assert (text.startswith("script: |"), yaml.safe_load(text)) == (True, {"script": script})


@pytest.mark.parametrize("script", ["a\r\nb\r\n", "\x1b[2J\n", "é\u202e\n", "\u202e", "a\u2028b\n", "\x85\n"])
def test_what_a_block_cannot_hold_or_a_terminal_would_act_on_is_escaped(script):
    text = to_yaml({"script": script})
    assert (text.removesuffix("\n").isprintable(), yaml.safe_load(text)) == (True, {"script": script})
