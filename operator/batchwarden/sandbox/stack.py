"""The control plane, the emulator and the operator, put together."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from batchwarden.emulator.server import Emulator
from batchwarden.emulator.world import World
from batchwarden.sandbox.binaries import control_plane_binaries
from batchwarden.sandbox.control_plane import ControlPlane
from batchwarden.sandbox.process import ChildProcess


@dataclass
class Sandbox:
    folder: Path
    control_plane: ControlPlane
    emulator: Emulator
    operators: list[ChildProcess] = field(default_factory=list)

    def start_operator(
        self,
        *flags: str,
        installation: str = "sandbox",
        poll_interval: str = "500ms",
        kubeconfig: Path | None = None,
    ) -> ChildProcess:
        """As its own process, and exactly as in production but for the addresses. It leads or stands by."""
        env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        env.pop("POD_NAMESPACE", None)  # the sandbox may itself run in a pod
        env |= {
            "KUBECONFIG": str(kubeconfig or self.control_plane.kubeconfig),
            "BATCH_EMULATOR_HOST": self.emulator.address,
            "GOOGLE_API_EMULATOR_HOST": self.emulator.api_address,
        }
        # -P keeps the working directory's files from shadowing modules.
        command = [sys.executable, "-P", "-m", "batchwarden", "run"]
        command += [f"--installation-id={installation}", f"--poll-interval={poll_interval}", *flags]
        log = self.folder / f"operator-{len(self.operators) + 1}.log"
        operator = ChildProcess("the operator", command, log, env)
        self.operators.append(operator)
        operator.wait_until(lambda: bool(re.search('(INFO |"message": ")(watching|standing by)', operator.output())))
        return operator

    def check_alive(self) -> None:
        for process in (*self.control_plane.processes, *self.operators[-1:]):
            process.check_alive()

    def kill_operators(self) -> None:
        for operator in self.operators:
            operator.kill()


@contextmanager
def open_sandbox(world: World, execute: bool = False, binaries: Path | None = None) -> Iterator[Sandbox]:
    """With the CRDs installed and no operator yet. Leaves no process or file behind."""
    binaries = binaries or control_plane_binaries()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="batchwarden-")))
        control_plane = ControlPlane(binaries, folder)
        stack.callback(control_plane.stop)
        control_plane.start()
        control_plane.install_crds()
        box = Sandbox(folder, control_plane, stack.enter_context(Emulator(world, execute=execute)))
        stack.callback(box.kill_operators)
        yield box
