"""One script or command as a local process, with everything that it starts."""

import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TypeAlias

# Lines of output, and whether they are from standard error.
OnLines: TypeAlias = Callable[[list[str], bool], None]

_MAX_LINE_BYTES = 8192
_READ_BYTES = 4096  # at a time, so that a chatty script can't starve the API
_READS_TO_DRAIN = 256  # a pipe holds at most 1 MiB
# Leaves a guard in the process group, which kills the group when standard input closes: that is, if the emulator
# dies, even by SIGKILL. While the guard lives, the group's id can't pass to a stranger.
_GUARDED = """exec 3<&0 </dev/null
(trap '' HUP INT TERM; (read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 &)
exec "$@" 3<&-"""


class Script:
    def __init__(
        self, command: Sequence[str | bytes | Path], folder: Path, env: Mapping[str, str], on_lines: OnLines
    ) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _GUARDED, "batch", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=folder,
            env=env,
            start_new_session=True,
        )
        assert self._process.stdout is not None
        assert self._process.stderr is not None
        self._streams = [_Stream(self._process.stdout, False, on_lines), _Stream(self._process.stderr, True, on_lines)]
        self._killed = False

    def exit_code(self) -> int | None:
        code = self._process.poll()
        return 128 - code if code and code < 0 else code

    def read_output(self) -> None:
        for stream in self._streams:
            stream.read()

    def terminate(self) -> None:
        """Signal only the script: if its children died first, it would carry on as though they had finished."""
        self._process.terminate()

    def wait(self, seconds: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    def kill(self) -> None:
        if self._killed:
            return
        self._killed = True
        self._process.kill()
        for group in (self._process.pid, *_groups_in_session(self._process.pid)):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)
        self._process.wait()
        assert self._process.stdin is not None
        self._process.stdin.close()
        for stream in self._streams:
            stream.close()


class _Stream:
    def __init__(self, pipe: IO[bytes], is_error: bool, on_lines: OnLines) -> None:
        os.set_blocking(pipe.fileno(), False)
        self._pipe = pipe
        self._is_error = is_error
        self._on_lines = on_lines
        self._rest = b""

    def read(self) -> bool:
        try:
            data = b"" if self._pipe.closed else os.read(self._pipe.fileno(), _READ_BYTES)
        except BlockingIOError:
            return False
        *lines, self._rest = (self._rest + data).split(b"\n")
        if self._rest and (not data or len(self._rest) >= _MAX_LINE_BYTES):
            lines, self._rest = [*lines, self._rest], b""
        self._report(lines)
        return bool(data)

    def close(self) -> None:
        for _ in range(_READS_TO_DRAIN):
            if not self.read():
                break
        self._pipe.close()
        self.read()

    def _report(self, lines: list[bytes]) -> None:
        if lines:
            self._on_lines([line.decode(errors="replace") for line in lines], self._is_error)


def interpreter(file: Path) -> list[bytes]:
    """Reads #! as the kernel does, so that the file needn't be executable, nor its folder allow that."""
    with file.open("rb") as script:
        match = re.match(rb"#![ \t]*([^ \t\n]+)[ \t]*([^\n]*?)[ \t]*$", script.readline(4096))
    return [part for part in match.groups() if part] if match else [b"/bin/sh"]


def _groups_in_session(session: int) -> Iterator[int]:
    """Programs such as `timeout` make a process group of their own. Only Linux's /proc reveals those."""
    with suppress(FileNotFoundError):
        for name in os.listdir("/proc"):  # noqa: PTH208 - this runs after every script, and Path is slower
            with suppress(OSError):
                if name.isdecimal() and os.getsid(int(name)) == session:
                    yield os.getpgid(int(name))
