"""Which objects a command is for: some by name, or those that `-l` selects."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Annotated, NamedTuple

import typer

from batchwarden.api import Body
from batchwarden.cli.cluster_options import Place, references, warn
from batchwarden.kube.errors import ClusterError
from batchwarden.plugin.references import CRON, Kind, Reference

Selector = Annotated[
    str | None,
    typer.Option("--selector", "-l", metavar="LABELS", help="In place of names: all that have these labels now."),
]


class Wanted(NamedTuple):
    """Either `named` or `selector` is empty."""

    named: list[Reference]
    selector: str
    kinds: tuple[Kind, ...]


def wanted_by(words: list[str] | None, selector: str | None, *kinds: Kind) -> Wanted:
    """As with kubectl, a kind may come before a selector, as in `cbjob -l team=ml`."""
    if selector is None:
        if not words:
            raise typer.BadParameter("give a name, or select by label, as in -l team=ml")
        return Wanted(references(words, *kinds), "", kinds)
    # To the API server this means everything, but it is more likely a variable that was never set.
    if not selector.strip():
        raise typer.BadParameter("it is empty; write labels such as team=ml", param_hint="-l")
    parts = [part for word in words or () for part in word.split(",")]
    if not all(any(kind.answers_to(part) for kind in kinds) for part in parts):
        raise typer.BadParameter("give names or -l, not both")
    chosen = tuple(kind for kind in kinds if any(map(kind.answers_to, parts)))
    return Wanted([], selector, chosen or kinds)


def labelled(place: Place, kind: Kind, selector: str) -> list[Body]:
    with checking(selector):
        return place.session.items(place.path(kind), labelSelector=selector)


@contextmanager
def checking(selector: str) -> Iterator[None]:
    """Only the API server parses a selector, so its refusal is turned into a usage error."""
    try:
        yield
    except ClusterError as error:
        if selector and error.status == HTTPStatus.BAD_REQUEST:
            raise typer.BadParameter(f"{error}; write labels such as team=ml,stage!=test", param_hint="-l") from error
        raise


def schedules_if_allowed(place: Place, selector: str) -> list[Body]:
    """For a command that also covers jobs, and goes on with those."""
    try:
        return labelled(place, CRON, selector)
    except ClusterError as error:
        if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            raise
        warn(f"schedules are left out: {error}")
        return []


def selected(place: Place, wanted: Wanted) -> list[tuple[Reference, Body]]:
    """With one list for each kind. Schedules come first, so that suspending them ends the supply of jobs."""
    found = []
    for kind in sorted(wanted.kinds, key=lambda kind: kind is not CRON):
        is_optional = kind is CRON and len(wanted.kinds) > 1
        bodies = schedules_if_allowed(place, wanted.selector) if is_optional else labelled(place, kind, wanted.selector)
        found += [(Reference(kind, body["metadata"]["name"]), body) for body in bodies]
    if not found:
        raise nothing_matches(place, wanted)
    return found


def nothing_matches(place: Place, wanted: Wanted) -> ClusterError:
    kinds = " or ".join(kind.name for kind in wanted.kinds)
    return ClusterError(f"no {kinds} in namespace {place.namespace} matches {wanted.selector}", HTTPStatus.NOT_FOUND)
