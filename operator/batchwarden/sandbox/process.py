"""Child processes that never outlive their parent."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from batchwarden.sandbox import SandboxError

_START_TIMEOUT = 120

# Runs in the child before it becomes the program: asks Linux to kill it when the parent dies, even by SIGKILL.
_DIE_WITH_PARENT = """
import ctypes, os, signal, sys
ctypes.CDLL(None).prctl(1, signal.SIGKILL)
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""


class ChildProcess:
    """Start it from a thread that lasts: Linux ties the child to the thread that made it."""

    def __init__(
        self, name: str, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        self.log = log
        if sys.platform == "linux":
            command = [sys.executable, "-I", "-S", "-c", _DIE_WITH_PARENT, str(os.getpid()), *command]
        with log.open("ab") as output:
            self._log_start = output.tell()
            # In its own session, Ctrl-C reaches only the parent, which stops the children in order.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        return self._process.pid

    def output(self) -> str:
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    def check_alive(self) -> None:
        if (code := self._process.poll()) is not None:
            raise SandboxError(f"{self.name} exited with code {code}. {self._log_tail()}")

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        give_up = time.monotonic() + _START_TIMEOUT
        while not is_ready():
            self.check_alive()
            if time.monotonic() > give_up:
                raise SandboxError(f"{self.name} was not ready in {_START_TIMEOUT} s. {self._log_tail()}")
            time.sleep(0.05)

    def terminate(self, grace: float = 30) -> int:
        self._process.terminate()
        try:
            return self._process.wait(grace)
        finally:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _log_tail(self) -> str:
        return "Its log ends:\n" + "\n".join(self.output().splitlines()[-15:])


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]
