"""The connection to NATS: requests of any size, and pulls from the work queue."""

import asyncio
import json
import logging
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.errors import Error as NatsError

from ._errors import StartError
from ._settings import nats_security

log = logging.getLogger("muster")

_CHUNK_BYTES = 768 << 10
_LARGEST_PARCEL_BYTES = 2 << 30
_PARCEL = "Muster-Parcel"
_CHUNK_TIMEOUT = 10.0
_TIME_A_CHUNK = 0.25
PULL_WAIT = 1.0
# A server that has gone never says that a pull has expired.
_PULL_GRACE = 0.5
# A message that cannot be sent is lost, which every sender allows for.
_LOST = (NatsError, OSError)

Listener = Callable[[Msg], Awaitable[None]]


class Backoff:
    """Pauses between tries at something that should soon work again."""

    def __init__(self) -> None:
        self._pause = 0.01

    async def wait(self) -> None:
        await asyncio.sleep(self._pause)
        self._pause = min(self._pause * 2, 0.25)


class Tasks(set[asyncio.Task[Any]]):
    """The event loop itself keeps no task alive."""

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self.add(task)
        task.add_done_callback(self.discard)
        return task

    def cancel(self) -> None:
        for task in self:
            task.cancel()


class Bus:
    """Subjects are relative to the namespace."""

    def __init__(self, namespace: str, pool: str) -> None:
        """`pool` is one that the worker serves. Permissions keep each pool's inboxes apart."""
        self._namespace, self._pool = namespace, pool
        self._client = Client()
        self._asking = Tasks()
        # The client reconnects for as long as it takes, unless a server turns it away.
        self.closed = asyncio.Event()

    async def connect(self, urls: str) -> None:
        # The text is not repeated in errors, since it may hold a password.
        try:
            servers = [urlsplit(url if "://" in url else f"nats://{url}") for url in map(str.strip, urls.split(","))]
            places = ", ".join(f"{server.hostname}:{server.port or 4222}" for server in servers)
        except ValueError:
            raise StartError("MUSTER_NATS is not a URL such as nats://HOST:4222.") from None
        user, password = next(((url.username, url.password) for url in servers if url.username), ("", None))
        security = nats_security()
        try:
            await self._client.connect(
                [
                    f"{'tls' if 'tls' in security else server.scheme}://{server.netloc.rpartition('@')[2]}"
                    for server in servers
                ],
                user=unquote(user) if password else None,
                password=unquote(password) if password else None,
                token=unquote(user) if user and not password else None,
                name=f"muster-worker-{os.getpid()}",
                inbox_prefix=f"_INBOX_{self._namespace}.{self._pool}",
                **security,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                ping_interval=2,
                error_cb=self._on_error,
                disconnected_cb=self._on_disconnected,
                closed_cb=self._on_closed,
            )
        except _LOST as fault:
            advice = "check that it runs, and the address in MUSTER_NATS"
            raise StartError(f"Cannot reach NATS at {places} ({fault}): {advice}.") from None
        # Only the first connection may fail.
        self._client.options.update(allow_reconnect=True, max_reconnect_attempts=-1, reconnect_time_wait=0.25)
        await self.listen("notices.roster", self._on_new_owners)

    async def _on_error(self, fault: Exception) -> None:
        log.log(logging.WARNING if self._client.is_connected else logging.DEBUG, "NATS: %s", fault)

    async def _on_disconnected(self) -> None:
        if not self._client.is_closed:
            log.warning("NATS: disconnected")

    async def _on_closed(self) -> None:
        self.closed.set()

    async def close(self) -> None:
        with suppress(*_LOST):
            await self._client.close()

    async def listen(self, subject: str, listener: Listener) -> Callable[[], Awaitable[None]]:
        """Gives what ends the subscription."""
        return (await self._client.subscribe(f"{self._namespace}.{subject}", cb=listener)).unsubscribe

    async def publish(self, subject: str, payload: bytes = b"") -> None:
        with suppress(*_LOST):
            await self._client.publish(f"{self._namespace}.{subject}", payload)

    async def reply(self, message: Msg, payload: bytes = b"") -> None:
        if message.reply:
            with suppress(*_LOST):
                await self._client.publish(message.reply, payload)

    async def _on_new_owners(self, _: Msg) -> None:
        self._asking.cancel()

    async def ask_owner(self, subject: str, payload: bytes, wait: float) -> bytes:
        """Asks once. An empty answer, as after any fault or a change of owners, means that the caller asks again."""
        asking = self._asking.spawn(self._request(subject, payload, wait))
        await asyncio.wait([asking])
        answer: bytes = b"" if asking.cancelled() else asking.result()
        return answer

    async def _request(self, subject: str, payload: bytes, wait: float) -> bytes:
        subject, wait = f"{self._namespace}.{subject}", wait + _TIME_A_CHUNK * (len(payload) // _CHUNK_BYTES)
        if not self._client.is_connected:
            return b""
        try:
            if len(payload) <= _CHUNK_BYTES:
                return await self._unwrap(await self._client.request(subject, payload, wait))
            async with self._parcel(payload) as label:
                return await self._unwrap(await self._client.request(subject, b"", wait, headers={_PARCEL: label}))
        except _LOST:
            return b""

    @asynccontextmanager
    async def _parcel(self, payload: bytes) -> AsyncIterator[str]:
        async def serve(request: Msg) -> None:
            if request.data.isdigit():
                offset = int(request.data)
                await self.reply(request, payload[offset : offset + _CHUNK_BYTES])

        inbox = f"{self._namespace}.parcels.{self._pool}.{secrets.token_hex(16)}"
        subscription = await self._client.subscribe(inbox, cb=serve)
        try:
            yield f"{len(payload)} {inbox}"
        finally:
            await subscription.unsubscribe()

    async def _unwrap(self, answer: Msg) -> bytes:
        if not answer.headers or _PARCEL not in answer.headers:
            return answer.data
        size, _, inbox = answer.headers[_PARCEL].partition(" ")
        # The sender names the subject, so it must not be able to aim our rights at any but a parcel's.
        if (
            not size.isdecimal()
            or int(size) > _LARGEST_PARCEL_BYTES
            or not inbox.startswith(f"{self._namespace}.parcels.")
        ):
            return b""
        payload = bytearray()
        while len(payload) < int(size):
            chunk = await self._client.request(inbox, b"%d" % len(payload), _CHUNK_TIMEOUT)
            if not chunk.data:
                return b""
            payload += chunk.data
        return bytes(payload)

    async def pull(self, pool: str, most: int, take: Callable[[Msg], None]) -> None:
        """Hands up to `most` of the pool's tasks to `take`, as they come, for about a second."""
        left, over = most, asyncio.Event()

        async def deliver(message: Msg) -> None:
            nonlocal left
            if over.is_set() or "Status" in (message.headers or {}):
                return over.set()
            left -= 1
            take(message)
            if left == 0:
                over.set()

        if not self._client.is_connected:
            return
        inbox, request = self._client.new_inbox(), json.dumps({"batch": most, "expires": int(PULL_WAIT * 1e9)})
        with suppress(*_LOST):
            subscription = await self._client.subscribe(inbox, cb=deliver)
            try:
                subject = f"$JS.API.CONSUMER.MSG.NEXT.{self._namespace}_tasks.{pool}"
                await self._client.publish(subject, request.encode(), reply=inbox)
                async with asyncio.timeout(PULL_WAIT + _PULL_GRACE):
                    await over.wait()
            finally:
                over.set()
                await subscription.unsubscribe()
