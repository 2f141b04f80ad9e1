"""The worker's side of the protocol. It has a thread and an event loop of its own, which no function can block."""

import asyncio
import itertools
import json
import secrets
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from google.protobuf.message import DecodeError
from nats.aio.msg import Msg

from . import _wire_pb2 as wire
from ._attempt import Attempt
from ._bus import PULL_WAIT, Backoff, Bus, Tasks, log
from ._errors import StartError
from ._service import Service
from ._settings import Settings, is_name

_LARGEST_PULL = 64
_OFFER_EVERY = 60.0
_OFFER_AGAIN_AFTER = 2.0
_OFFER_TIMEOUT = 10.0


class Runtime:
    def __init__(self, services: Sequence[Service], settings: Settings, loop: asyncio.AbstractEventLoop) -> None:
        """`loop` is where async functions run."""
        self.stop = asyncio.Event()
        self._services, self._settings, self._loop = services, settings, loop
        self._id = secrets.token_hex(10)
        self._bus = Bus(settings.namespace, services[0].pool)
        self._tickets = itertools.count(1)
        self._attempts: set[Attempt] = set()
        self._running = Tasks()

    async def serve(self) -> None:
        await self._bus.connect(self._settings.nats)
        for service in self._services:
            await self._bus.listen(f"workers.{service.pool}.{self._id}", self._on_recall)
        endings = [await self._bus.listen(f"pools.{service.pool}", self._on_roll_call) for service in self._services]
        serving = Tasks()
        for service in self._services:
            serving.spawn(self._keep_pulling(service))
            serving.spawn(self._keep_offering(service))
        print(f"ready: worker {self._id} for {', '.join(service.pool for service in self._services)}", file=sys.stderr)
        signs = [asyncio.create_task(event.wait()) for event in (self.stop, self._bus.closed)]
        await asyncio.wait(signs, return_when=asyncio.FIRST_COMPLETED)
        self.stop.set()
        serving.cancel()
        if self._bus.closed.is_set():
            raise StartError("NATS has closed the connection: check the credentials in MUSTER_NATS.")
        for end in endings:
            await end()
        print("stopping once running work is stored; a second signal exits at once", file=sys.stderr)
        if self._running and (await asyncio.wait(self._running, timeout=self._settings.drain_timeout))[1]:
            log.warning("some tasks were still running when MUSTER_DRAIN_TIMEOUT ran out")
        await self._bus.close()

    async def _on_recall(self, message: Msg) -> None:
        """An empty one only asks whether this process is there."""
        await self._bus.reply(message)
        if message.data:
            recalled = wire.Recall.FromString(message.data).id
            for attempt in self._attempts:
                if attempt.id == recalled:
                    attempt.unwanted.set()

    async def _on_roll_call(self, message: Msg) -> None:
        if message.data:
            slots = sum(service.slots or self._settings.slots for service in self._services)
            load = json.dumps({"slots": slots, "busy": min(len(self._attempts), slots)})
            await self._bus.publish(f"present.{message.subject.rpartition('.')[2]}.{self._id}", load.encode())
        await self._bus.reply(message)

    # These loops look at `stop`, because the NATS client can swallow a cancellation.
    async def _keep_offering(self, service: Service) -> None:
        offer = service.offer()
        while offer and not self.stop.is_set():
            is_taken = await self._bus.ask_owner(f"offers.{service.route}", offer.encode(), _OFFER_TIMEOUT)
            await asyncio.sleep(_OFFER_EVERY if is_taken else _OFFER_AGAIN_AFTER)

    async def _keep_pulling(self, service: Service) -> None:
        """Never asks for more tasks than there are free slots."""
        free, has_room, backoff = service.slots or self._settings.slots, asyncio.Event(), Backoff()
        taken = 0

        def free_slot() -> None:
            nonlocal free
            free += 1
            has_room.set()

        def take(delivery: Msg) -> None:
            nonlocal free, taken
            if not self.stop.is_set():
                free, taken = free - 1, taken + 1
                self._running.spawn(self._run(service, delivery, free_slot))

        while not self.stop.is_set():
            if free == 0:
                has_room.clear()
                await has_room.wait()
            began, taken = time.monotonic(), 0
            await self._bus.pull(service.pool, min(free, _LARGEST_PULL), take)
            if taken:
                backoff = Backoff()
            elif time.monotonic() - began < PULL_WAIT / 2:
                # It found no queue: a coordinator will make one.
                await backoff.wait()

    async def _run(self, service: Service, delivery: Msg, free_slot: Callable[[], None]) -> None:
        task = wire.Task()
        with suppress(DecodeError):
            task = wire.Task.FromString(delivery.data)
        if not is_name(task.id.goal):
            log.warning("dropped a message on %r that is not a task", delivery.subject)
            free_slot()
            return await self._bus.reply(delivery)
        holder = wire.Holder(worker=self._id, ticket=next(self._tickets))
        attempt = Attempt(self._bus, service, task, delivery, holder)
        self._attempts.add(attempt)
        try:
            await attempt.run(self._loop, free_slot)
        finally:
            self._attempts.remove(attempt)
