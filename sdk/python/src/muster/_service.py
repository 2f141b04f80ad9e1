"""What tools and agents have in common: a function, run where it cannot hold up the protocol."""

import asyncio
import inspect
import threading
import traceback
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, ClassVar

from opentelemetry.trace import Span, StatusCode
from pydantic_core import from_json

from . import _tracing
from . import _wire_pb2 as wire
from ._bus import log
from ._errors import Failed, TryLater, Undeliverable
from ._settings import SLOTS, is_name

MAX_VALUE_BYTES = 64 << 20
_LONGEST_MESSAGE = 8000


def text_of(json: bytes) -> str:
    """A string as it is, and any other value as JSON."""
    text: str = from_json(json) if json.startswith(b'"') else json.decode()
    if len(text.encode()) > MAX_VALUE_BYTES:
        raise Undeliverable(f"It ran, but its result is over {MAX_VALUE_BYTES >> 20} MiB.")
    return text


def failure(kind: wire.FailureKind, message: str, after_ms: int | None = None) -> wire.Report:
    message = message[:_LONGEST_MESSAGE].encode(errors="replace").decode()
    return wire.Report(failure=wire.Failure(kind=kind, message=message, retry_after_ms=after_ms))


class Execution:
    """One run of a function. It has a thread, from which an async function is handed to the program's event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.cancelled = threading.Event()
        self._loop = loop
        self._awaited: Future[Any] | None = None

    def call(self, function: Callable[[], Any]) -> Any:
        async def wait_for(result: Awaitable[Any]) -> Any:
            return await result

        result = function()
        if not inspect.isawaitable(result):
            return result
        self._awaited = asyncio.run_coroutine_threadsafe(wait_for(result), self._loop)
        if self.cancelled.is_set():
            self._awaited.cancel()
        return self._awaited.result()

    def cancel(self) -> None:
        self.cancelled.set()
        if self._awaited:
            self._awaited.cancel()


@dataclass
class Service(ABC):
    """A tool or an agent. Each has a queue, and so a pool, of its own."""

    kind: ClassVar[str]
    unexpected: ClassVar[wire.FailureKind]
    name: str
    function: Callable[..., Any]
    timeout: float
    slots: int | None

    def __post_init__(self) -> None:
        if not self.name or not is_name(self.pool):
            raise ValueError(f"{self.name!r} is not a name: use up to 58 letters, digits, `_` and `-`.")
        if self.slots is not None and self.slots not in SLOTS:
            raise ValueError(f"`{self.name}` must have 1 to 65536 slots.")
        if not self.timeout > 0:
            raise ValueError(f"The timeout of `{self.name}` must be a positive number of seconds.")

    @property
    def pool(self) -> str:
        return f"{self.kind}-{self.name}"

    @property
    def route(self) -> str:
        return f"{self.kind}.{self.name}.{self.pool}"

    def offer(self) -> str | None:
        """What it announces of itself, as JSON."""
        return None

    @abstractmethod
    def run(self, work: wire.Ruling, execution: Execution) -> wire.Report: ...

    def perform(self, work: wire.Ruling, execution: Execution, span: Span) -> wire.Report:
        """Blocks until the function has ended, and sorts whatever it raised."""
        with _tracing.within(span):
            try:
                return self.run(work, execution)
            except Failed as fault:
                return failure(wire.FAILURE_KIND_PERMANENT, redact(work.tool, str(fault)))
            except TryLater as fault:
                return failure(wire.FAILURE_KIND_UNAVAILABLE, redact(work.tool, str(fault)), fault.after_ms)
            except Undeliverable as fault:
                return failure(self.unexpected, str(fault))
            except BaseException:  # noqa: BLE001 - even after SystemExit, the owner is owed a report
                # Its text may hold a secret, so it goes only to this process's log.
                if not execution.cancelled.is_set():
                    log.error("`%s` failed: %s", self.name, redact(work.tool, traceback.format_exc()))
                message = f"`{self.name}` failed unexpectedly. Its worker's log says how."
                return failure(self.unexpected, message)


def redact(work: wire.ToolWork, text: str) -> str:
    """Whoever knows the callback's address can forge the job's result."""
    token = work.callback_url.rpartition("/")[2]
    return text.replace(token, "[redacted]") if token else text


def record(span: Span, result: wire.Report) -> None:
    if result.HasField("failure"):
        kind = wire.FailureKind.Name(result.failure.kind)
        span.set_attribute("error.type", kind.removeprefix("FAILURE_KIND_").lower())
        span.set_status(StatusCode.ERROR)
