"""One attempt in a worker, from the claim to the stored result. `docs/protocol.md` describes it."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from google.protobuf.message import DecodeError
from nats.aio.msg import Msg

from . import _tracing
from . import _wire_pb2 as wire
from ._bus import Backoff, Bus, Tasks
from ._service import Execution, Service, failure, record

_PARTITIONS = 64
_HEARTBEAT = 2.0
# A task with a head start is claimed only if it runs longer than this.
_CLAIM_AFTER = 0.05
# Well within the queue's wait for an acknowledgement.
_KEEP_DELIVERY_EVERY = 0.2
_RULING_TIMEOUT = 3.0
_LONGEST_RULING_TIMEOUT = 48.0
# An owner that knows nothing of an attempt for this long never will.
_PATIENCE_WITH_UNDECIDED = 30.0


def _partition_of(goal: str) -> int:
    fnv = 0xCBF29CE484222325
    for byte in goal.encode():
        fnv = (fnv ^ byte) * 0x100000001B3 % 2**64
    return (fnv ^ fnv >> 32) % _PARTITIONS


def _read_ruling(answer: bytes) -> wire.Ruling | None:
    """Its length comes first, as a varint."""
    start = next((place + 1 for place, byte in enumerate(answer[:10]) if byte < 0x80), None)
    try:
        return None if start is None else wire.Ruling.FromString(answer[start:])
    except DecodeError:
        return None


class Attempt:
    def __init__(self, bus: Bus, service: Service, task: wire.Task, delivery: Msg, holder: wire.Holder) -> None:
        self.id = task.id
        self.unwanted = asyncio.Event()
        self._bus, self._service, self._task, self._delivery, self._holder = bus, service, task, delivery, holder
        # Until an owner has ruled, the queue must be able to deliver the task again.
        self._is_acknowledged = False
        self._has_ended = False
        self._helpers = Tasks()

    async def run(self, loop: asyncio.AbstractEventLoop, free_slot: Callable[[], None]) -> None:
        """`loop` is where async functions run."""
        self._helpers.spawn(self._keep_delivery())
        try:
            work, first_heartbeat = await self._obtain_work()
            if work.WhichOneof("work") is None or self.unwanted.is_set() and not _is_write(work):
                return free_slot()
            self._helpers.spawn(self._keep_claiming(first_heartbeat))
            result = await self._execute(work, Execution(loop), free_slot)
            self._has_ended = True
            if result is not None:
                await self._tell_owner(result)
        finally:
            self._has_ended = True
            self._helpers.cancel()
            await self._acknowledge()

    async def _obtain_work(self) -> tuple[wire.Ruling, float]:
        task = self._task
        # A late delivery may be of a task that has been done or withdrawn since, so it is claimed first.
        is_fresh = time.time() * 1000 <= task.start_by_ms
        if is_fresh and task.HasField("head_start") and task.head_start.effect != wire.EFFECT_CLASS_WRITE:
            return wire.Ruling(tool=task.head_start), _CLAIM_AFTER
        return await self._tell_owner(wire.Report(claim=wire.Claim(wants_work=True))), _HEARTBEAT

    async def _execute(
        self, work: wire.Ruling, execution: Execution, free_slot: Callable[[], None]
    ) -> wire.Report | None:
        """Gives nothing if the attempt was recalled."""
        service, outcome = self._service, Future[wire.Report]()
        task = _tracing.span_named_in(self._delivery.headers or {})
        span = _tracing.start_processing(task, self.id.goal, f"tasks.{service.route}", self.id.attempt)
        ended = asyncio.wrap_future(outcome)
        # A blocking function cannot be stopped, so it keeps its slot until it returns.
        ended.add_done_callback(lambda _: free_slot())
        outcome.set_running_or_notify_cancel()
        try:
            threading.Thread(
                target=lambda: outcome.set_result(service.perform(work, execution, task)), daemon=True
            ).start()
        except RuntimeError:
            outcome.set_result(failure(wire.FAILURE_KIND_UNAVAILABLE, "The worker cannot start another thread."))
        # A write that has its permit runs to its end, whatever the owner says: only then is its outcome known.
        recalled: asyncio.Future[Any] = asyncio.ensure_future(
            asyncio.Future() if _is_write(work) else self.unwanted.wait()
        )
        try:
            await asyncio.wait([ended, recalled], timeout=service.timeout, return_when=asyncio.FIRST_COMPLETED)
            if recalled.done():
                return None
            timed_out = f"`{service.name}` timed out after {service.timeout:g}s."
            result = ended.result() if ended.done() else failure(service.unexpected, timed_out)
            record(span, result)
            return result
        finally:
            recalled.cancel()
            execution.cancel()
            span.end()

    async def _keep_delivery(self) -> None:
        await asyncio.sleep(_KEEP_DELIVERY_EVERY)
        while not self._is_acknowledged:
            await self._bus.reply(self._delivery, b"+WPI")
            await asyncio.sleep(_KEEP_DELIVERY_EVERY)

    async def _acknowledge(self) -> None:
        if not self._is_acknowledged:
            self._is_acknowledged = True
            await self._bus.reply(self._delivery)

    async def _keep_claiming(self, pause: float) -> None:
        await asyncio.sleep(pause)
        while not self._has_ended:
            if (await self._tell_owner(wire.Report(claim=wire.Claim()))).standing != wire.STANDING_GRANTED:
                return self.unwanted.set()
            await asyncio.sleep(_HEARTBEAT)

    async def _tell_owner(self, report: wire.Report) -> wire.Ruling:
        """Repeats a report until an owner rules on it, however long there is none."""
        report.id.CopyFrom(self.id)
        report.holder.CopyFrom(self._holder)
        subject, payload = f"replies.{self._service.route}.{_partition_of(self.id.goal)}", report.SerializeToString()
        is_heartbeat = report.HasField("claim") and not report.claim.wants_work
        backoff, give_up_at, wait = Backoff(), None, _RULING_TIMEOUT
        while True:
            asked = time.monotonic()
            ruling = _read_ruling(await self._bus.ask_owner(subject, payload, wait))
            # Large work or a large result can take the owner longer than this, each time that it is asked.
            was_late = not is_heartbeat and time.monotonic() - asked >= wait
            wait = min(wait * 2, _LONGEST_RULING_TIMEOUT) if was_late else _RULING_TIMEOUT
            if ruling is not None:
                give_up_at = give_up_at or time.monotonic() + _PATIENCE_WITH_UNDECIDED
                if ruling.standing != wire.STANDING_UNDECIDED or time.monotonic() > give_up_at:
                    await self._acknowledge()
                    return ruling
            await backoff.wait()


def _is_write(work: wire.Ruling) -> bool:
    return work.HasField("tool") and work.tool.effect == wire.EFFECT_CLASS_WRITE
