"""`demo`, `sandbox` and `emulator`: everything that runs without a cluster or a cloud."""

import shlex
import shutil
import signal
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from batchwarden.cli.failure import BAD_INPUT, FAILED, reporting
from batchwarden.kube.errors import ClusterError

if TYPE_CHECKING:
    from batchwarden.emulator.world import World
    from batchwarden.sandbox.stack import Sandbox

_EXAMPLES_WORLD = Path(__file__).parents[1] / "sandbox" / "world.yaml"
_PLUGIN = "kubectl-batchjob"
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

WorldOption = Annotated[
    Path | None,
    typer.Option("--world", metavar="FILE", help="The emulated cloud: quotas, stock-outs, outcomes."),
]
ExecuteOption = Annotated[
    bool,
    typer.Option(
        "--execute", help="Really run scripts and commands, on this machine, as you and without their images."
    ),
]


def _warn_of_execution(*addresses: str) -> None:
    typer.echo(
        f"warning: scripts really run on this machine. Whoever can reach {' or '.join(addresses)}, "
        "which includes its other users, can run commands as you.",
        err=True,
    )


def _load_world(path: Path) -> "World":
    from batchwarden.emulator.errors import WorldError
    from batchwarden.emulator.world import load_world

    with reporting(WorldError, exit_code=BAD_INPUT):
        return load_world(path)


def _interrupt_once() -> None:
    """Any signal to stop unwinds the stack, and a second can't cut the clean-up short."""

    def interrupt(*_: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in _STOP_SIGNALS:
        signal.signal(number, interrupt)


@contextmanager
def _running_sandbox(world: Path | None, execute: bool = False) -> Iterator["Sandbox"]:
    from batchwarden.sandbox import SandboxError
    from batchwarden.sandbox.examples import example_class
    from batchwarden.sandbox.stack import open_sandbox

    emulated = _load_world(world or _EXAMPLES_WORLD)
    _interrupt_once()
    typer.echo("Starting etcd, kube-apiserver, the Batch emulator and the operator on loopback...", err=True)
    with reporting(SandboxError, ClusterError, OSError), open_sandbox(emulated, execute) as box:
        if execute:
            _warn_of_execution(box.emulator.address, box.emulator.api_address)
        box.control_plane.api.apply(example_class())
        box.start_operator()
        yield box


def demo(world: WorldOption = None) -> None:
    """Play the examples on a local control plane and an emulated Batch, then exit."""
    from batchwarden.cli.demo_table import show_demo

    with _running_sandbox(world) as box:
        if not show_demo(box):
            raise typer.Exit(FAILED)


def sandbox(world: WorldOption = None, execute: ExecuteOption = False) -> None:
    """Keep a local control plane, an emulated Batch and the operator running, for use with kubectl."""
    from batchwarden.sandbox.examples import examples_folder

    with suppress(KeyboardInterrupt), _running_sandbox(world, execute) as box:
        plane = box.control_plane
        lines = [
            f"export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
            # Without these, `logs`, `doctor` and `conformance` would call Google, with the user's credentials.
            f"export BATCH_EMULATOR_HOST={box.emulator.address}",
            f"export GOOGLE_API_EMULATOR_HOST={box.emulator.api_address}",
        ]
        if not shutil.which("kubectl") and (plane.binaries / "kubectl").exists():
            lines.append(f'export PATH={shlex.quote(str(plane.binaries))}:"$PATH"')
        scripts = sysconfig.get_path("scripts")
        if not shutil.which(_PLUGIN) and shutil.which(_PLUGIN, path=scripts):
            lines.append(f'export PATH="$PATH":{shlex.quote(scripts)}')
        example = "local-script.yaml" if execute else "hello.yaml"
        lines += [
            f"kubectl apply -f {shlex.quote(str(examples_folder() / example))}",
            "kubectl get bjob --watch",
        ]
        tasks = "scripts run here and print below" if execute else "no task really runs"
        typer.echo(f"The sandbox is ready. Batch is emulated: {tasks}, and nothing is billed.")
        typer.echo("In another terminal:\n\n" + "".join(f"  {line}\n" for line in lines))
        typer.echo("The BatchJobClass `example` is the default in the namespace `default`.")
        typer.echo(f"The emulator is at {box.emulator.address}, and the logs are in {box.folder}.")
        typer.echo("Ctrl-C stops everything and removes that folder.")
        while True:
            box.check_alive()
            time.sleep(0.5)


def emulator(
    world: WorldOption = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Batch's port, for gRPC; 0 picks a free one.")] = 0,
    api_port: Annotated[int, typer.Option(min=0, max=65535, help="The port for HTTP: Batch and the rest.")] = 0,
    execute: ExecuteOption = False,
) -> None:
    """Serve emulated Batch, and the other Google APIs that batchwarden calls, on loopback."""
    from batchwarden.emulator.errors import EmulatorError
    from batchwarden.emulator.server import Emulator

    emulated = _load_world(world) if world else None
    _interrupt_once()
    with (
        suppress(KeyboardInterrupt),
        reporting(EmulatorError),
        Emulator(emulated, port=port, api_port=api_port, execute=execute) as server,
    ):
        if execute:
            _warn_of_execution(server.address, server.api_address)
        typer.echo(f"export BATCH_EMULATOR_HOST={server.address}")
        typer.echo(f"export GOOGLE_API_EMULATOR_HOST={server.api_address}")
        while True:
            time.sleep(0.5)
