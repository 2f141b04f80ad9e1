"""The decorators, and a worker's life."""

import asyncio
import inspect
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, overload

from . import _tracing
from ._agents import Agent, Turn
from ._errors import StartError
from ._runtime import Runtime
from ._service import Service
from ._settings import Settings
from ._tools import Effect, Tool

ToolFunction = TypeVar("ToolFunction", bound=Callable[..., Any])
AgentFunction = TypeVar("AgentFunction", bound=Callable[[Turn], Any])

_INTERRUPTED = 130


class Worker:
    """A process that serves tools and agents which `muster.toml` marks as `external`."""

    def __init__(self) -> None:
        self._services: dict[str, Service] = {}

    @overload
    def tool(self, function: ToolFunction, /) -> ToolFunction: ...

    @overload
    def tool(
        self, /, *, name: str | None = None, effect: Effect | None = None, timeout: float = 30, slots: int | None = None
    ) -> Callable[[ToolFunction], ToolFunction]: ...

    def tool(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        effect: Effect | None = None,
        timeout: float = 30,
        slots: int | None = None,
    ) -> Callable[..., Any]:
        """Makes a function a tool. Its docstring and its annotations are what the model is shown.

        `effect` counts only where `muster.toml` says `trusted = true`. `timeout` is in seconds, for one attempt.
        """

        def add(function: ToolFunction) -> ToolFunction:
            self._add(Tool(name or function.__name__, function, timeout, slots, inspect.getdoc(function) or "", effect))
            return function

        return add(function) if function else add

    @overload
    def agent(self, function: AgentFunction, /) -> AgentFunction: ...

    @overload
    def agent(
        self, /, *, name: str | None = None, timeout: float = 600, slots: int | None = None
    ) -> Callable[[AgentFunction], AgentFunction]: ...

    def agent(
        self,
        function: Callable[[Turn], Any] | None = None,
        /,
        *,
        name: str | None = None,
        timeout: float = 600,
        slots: int | None = None,
    ) -> Callable[..., Any]:
        """Makes a function an agent. It gets a `Turn`, and returns `ToolCall`s or its final result."""

        def add(function: AgentFunction) -> AgentFunction:
            self._add(Agent(name or function.__name__, function, timeout, slots))
            return function

        return add(function) if function else add

    def _add(self, service: Service) -> None:
        if self._services.setdefault(service.pool, service) is not service:
            raise ValueError(f"`{service.name}` is added twice.")

    def run(self) -> None:
        """Serves until SIGTERM or Ctrl-C, and then until running calls have ended and their results are stored."""

        async def serve_until_a_signal() -> None:
            stop = asyncio.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(
                    number, lambda: os._exit(_INTERRUPTED) if stop.is_set() else stop.set()
                )
            await self.serve(stop)

        try:
            asyncio.run(serve_until_a_signal())
        except StartError as error:
            sys.exit(f"error: {error}")

    async def serve(self, stop: asyncio.Event) -> None:
        """As `run`, for a program with an event loop and signals of its own. Async functions run on that loop."""
        if not self._services:
            raise StartError("The worker has no tool or agent.")
        runtime = Runtime(list(self._services.values()), Settings.from_environment(), asyncio.get_running_loop())
        _tracing.export_if_asked()
        protocol_loop = asyncio.new_event_loop()

        def on_its_own_thread() -> None:
            with asyncio.Runner(loop_factory=lambda: protocol_loop) as runner:
                runner.run(runtime.serve())

        served, asked = asyncio.create_task(asyncio.to_thread(on_its_own_thread)), asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([served, asked], return_when=asyncio.FIRST_COMPLETED)
        finally:
            asked.cancel()
            # Its loop is closed if it has failed.
            with suppress(RuntimeError):
                protocol_loop.call_soon_threadsafe(runtime.stop.set)
            await served
