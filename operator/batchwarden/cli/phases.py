"""The colour of each phase, and of the words that stand for one in a schedule or a group."""

from batchwarden.cli.terminal import Styled

_COLOURS = dict.fromkeys(("Succeeded", "Running", "Ready"), "green")
_COLOURS |= dict.fromkeys(("Failed", "Cancelled", "Deleted", "Stalled", "Blocked"), "red")


def phase_in_colour(phase: str, text: str) -> Styled:
    return Styled(text, _COLOURS.get(phase, "yellow"), bold=True)
