"""One call in progress: who asked, how long it may take, and what it has to report."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

from mapgate_protocol.errors import ToolError

T = TypeVar("T")


class Channel(Protocol):
    """The way back to the gateway while a call runs."""

    def progress(self, done: float, total: float | None, message: str) -> None: ...

    def send(self, data: bytes) -> None:
        """Append to the call's streamed file. Blocks until the gateway has room."""


def identity_of(caller: str) -> str:
    """The part of a caller that a gateway can't invent."""
    return caller.partition(" ")[0]


class Call:
    def __init__(self, caller: str, timeout_s: float, channel: Channel | None = None) -> None:
        self.caller = caller
        self.timeout_s = timeout_s
        self.deadline = time.monotonic() + timeout_s
        self.channel = channel
        self.whole: Call | None = None
        """The call that this one is a part of."""
        self.allowances: dict[str, float] = {}
        """The seconds that each of several sources has left."""
        self.least_timeout_s = 0.0
        self.result_id: str | None = None
        self.notes: list[str] = []
        self.tables_read: set[str] = set()
        self.row_count = 0
        self.learned: dict[object, Any] = {}
        self.cancelled = False
        self._stoppers: list[Callable[[], None]] = []
        self._lock = threading.Lock()

    def note(self, *notes: str) -> None:
        """Tell the caller something that changes what the answer means."""
        self.notes += [note for note in dict.fromkeys(notes) if note not in self.notes]

    def seconds_left(self) -> float:
        """The time that remains. Raises once there is none, so long loops call it between steps."""
        left = self.deadline - time.monotonic()
        if self.cancelled or left <= 0:
            raise self.timeout_error()
        return left

    def allow_at_least(self, seconds: float) -> None:
        """Raise the time-out, and that of each source, where it is shorter."""
        extra_s = max(0.0, seconds - self.timeout_s)
        self.timeout_s += extra_s
        self.deadline += extra_s
        self.least_timeout_s = seconds

    def timeout_error(self) -> ToolError:
        if self.cancelled and time.monotonic() < self.deadline:
            return ToolError("timeout", "The call was cancelled. Ask again if you still need the answer.")
        return ToolError(
            "timeout",
            f"The call did not finish within {self.timeout_s:g} s. Narrow it with filters or a smaller area, "
            "or ask the operator to raise statement_timeout_ms.",
        )

    @contextmanager
    def stopped_by(self, stop: Callable[[], None]) -> Iterator[None]:
        """While the block runs, cancelling calls `stop` from another thread. It is never called after the block."""
        with self._lock:
            self.seconds_left()
            self._stoppers.append(stop)
        try:
            yield
        finally:
            with self._lock:
                self._stoppers.remove(stop)

    @contextmanager
    def limited(self, seconds: float) -> Iterator["Call"]:
        """A part of this call with a shorter deadline of its own."""
        part = Call(self.caller, min(seconds, self.seconds_left()))
        part.notes, part.tables_read, part.learned = self.notes, self.tables_read, self.learned
        part.whole = self
        with self.stopped_by(part.cancel):
            yield part

    def if_quick(self, work: Callable[["Call"], T]) -> T | None:
        """Do work that the answer can do without, in a fifth of the call's time. None if that was too little."""
        with self.limited(min(self.timeout_s / 5, self.seconds_left() / 2, 20.0)) as part:
            try:
                return work(part)
            except ToolError as error:
                if error.code != "timeout" or self.cancelled:
                    raise
                return None

    def cancel(self) -> None:
        """Stop the work under way. This may block on the network."""
        self.cancelled = True
        with self._lock:
            for stop in self._stoppers:
                stop()
