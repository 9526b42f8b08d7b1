"""Errors and pauses that a test injects into the server's calls."""

import threading
from collections.abc import Callable
from contextlib import suppress

from batchwarden.emulator.errors import ApiError
from batchwarden.emulator.messages import Message

When = Callable[[Message], object]


class _Interceptor:
    def __init__(self, method: str, times: int | None, after_effect: bool, when: When | None) -> None:
        self.hits = 0
        self.after_effect = after_effect
        self._method = method
        self._times = times
        self._when = when

    @property
    def armed(self) -> bool:
        return self._times is None or self.hits < self._times

    def catches(self, method: str, request: Message) -> bool:
        return self.armed and self._method in ("*", method) and (not self._when or bool(self._when(request)))


class Fault(_Interceptor):
    """Answers matching calls with an error. `hits` counts them."""

    def __init__(self, method: str, error: ApiError, times: int | None, after_effect: bool, when: When | None) -> None:
        super().__init__(method, times, after_effect, when)
        self.error = error

    def clear(self) -> None:
        self._times = 0


class Gate(_Interceptor):
    """Blocks matching calls. `reached` is set once one waits."""

    def __init__(self, method: str, after_effect: bool, when: When | None, times: int | None = 1) -> None:
        super().__init__(method, times, after_effect, when)
        self.reached = threading.Event()
        self.released = threading.Event()

    def release(self) -> None:
        self._times = 0
        self.released.set()

    def block(self) -> None:
        self.reached.set()
        self.released.wait()


class Interceptors:
    """A call meets at most one gate and one fault: the oldest of each that matches."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._faults: list[Fault] = []
        self._gates: list[Gate] = []

    def add_fault(self, fault: Fault) -> None:
        with self._lock:
            self._faults = [*(f for f in self._faults if f.armed), fault]

    def add_gate(self, gate: Gate) -> None:
        with self._lock:
            self._gates = [*(g for g in self._gates if not g.released.is_set()), gate]

    def release_gates(self) -> None:
        with self._lock:
            for gate in self._gates:
                gate.release()

    def call(self, method: str, request: Message, effect: Callable[[Message], Message]) -> Message:
        with self._lock:
            gate = next((g for g in self._gates if g.catches(method, request)), None)
            fault = next((f for f in self._faults if f.catches(method, request)), None)
            for interceptor in (gate, fault):
                if interceptor:
                    interceptor.hits += 1
        if gate and not gate.after_effect:
            gate.block()
        try:
            if fault is None:
                return effect(request)
            if fault.after_effect:
                # The reply is lost, whether it was a result or a refusal.
                with suppress(ApiError):
                    effect(request)
            raise ApiError(fault.error.code, fault.error.message)
        finally:
            if gate and gate.after_effect:
                gate.block()
