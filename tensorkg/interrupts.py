"""Hold back Ctrl-C, SIGTERM and a hang-up until work has reached a point where it can be kept."""

import os
import signal
import threading
from contextlib import suppress
from time import monotonic
from typing import Any, Self

_STOPS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_ECHO = 1.0  # seconds. Wrappers pass on a signal that the process has had already


class HeldSignals:
    """On leaving, a signal that came meanwhile takes its usual course. So does a second, at once.

    Only the main thread receives signals, so in any other this does nothing.
    """

    def __init__(self, notice: str = "") -> None:
        self._notice = notice
        self._handlers: dict[int, Any] = {}
        self._held: tuple[int, float] | None = None

    @property
    def waiting(self) -> bool:
        return self._held is not None

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in _STOPS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._hold)
        return self

    def __exit__(self, *error: object) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())
        held, self._held = self._held, None
        if held:
            signal.raise_signal(held[0])

    def release(self) -> None:
        """Let a waiting signal through. If its handler returns, hold the next one."""
        if self.waiting:
            self.__exit__()
            self.__enter__()

    def _hold(self, number: int, _: Any) -> None:
        if self._held is None:
            self._held = number, monotonic()
            with suppress(OSError):  # print may be the very call that was interrupted
                os.write(2, self._notice.encode())
        elif monotonic() - self._held[1] > _ECHO:
            self.release()
