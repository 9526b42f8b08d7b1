"""Where the command line departs from Typer's habits in order to keep kubectl's."""

from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from batchwarden.cli.terminal import say, say_lines

# `wait` has taken 2, which the offline commands use for bad input.
TIMED_OUT = 2
BAD_USAGE = 3
NO_ANSWER = 4


class TimedOut(typer.Exit):
    def __init__(self) -> None:
        super().__init__(TIMED_OUT)


class FlagsAnywhere(TyperGroup):
    """Hands flags that come before the subcommand on to it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own = {flag for param in self.get_params(ctx) for flag in param.opts}
        params = (param for command in self.commands.values() for param in command.params)
        with_value = {flag for param in params if not getattr(param, "is_flag", True) for flag in param.opts}
        at = 0
        while at < len(args) and args[at].startswith("-") and args[at] not in (*own, "--"):
            at += 2 if args[at] in with_value else 1
        if at < len(args) and not args[at].startswith("-"):
            args = [args[at], *args[:at], *args[at + 1 :]]
        elif at > len(args) and ctx.resilient_parsing:
            args = ["why", *args]  # a flag's value is being completed, and any cluster command can do that
        elif at == len(args) > 0 and args[0].partition("=")[0] in with_value and not ctx.resilient_parsing:
            ctx.fail("Missing command.")
        return super().parse_args(ctx, args)


class ClusterCommand(TyperCommand):
    """Keeps every mishap's exit code apart from 1 and 2, which are answers."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            _mark_bad_usage(error)
            raise

    def invoke(self, ctx: Any) -> Any:
        from pydantic import ValidationError

        from batchwarden.api.base import describe_errors
        from batchwarden.gcp.apis import EndpointError
        from batchwarden.gcp.http import RestError
        from batchwarden.kube.errors import ClusterError

        try:
            return super().invoke(ctx)
        except typer.Exit as ending:
            if ending.exit_code != TIMED_OUT or isinstance(ending, TimedOut):
                raise
        except (ClusterError, EndpointError, RestError) as error:
            say(f"error: {error}", err=True)
        except ValidationError as error:
            say(f"error: the operator may be newer than this plugin: {describe_errors(error, 'status')}", err=True)
        except Exception as error:
            if _mark_bad_usage(error):
                raise
            say_lines(f"error: this is a bug in batchwarden: {error!r}", err=True)
        raise typer.Exit(NO_ANSWER)


def _mark_bad_usage(error: Any) -> bool:
    # Typer doesn't export the class of its usage errors.
    if is_usage := hasattr(error, "format_message"):
        error.exit_code = BAD_USAGE
    return is_usage
