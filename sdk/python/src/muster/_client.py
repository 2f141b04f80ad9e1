"""A client of the HTTP API, which `docs/api.md` describes."""

import json
import os
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

import httpx
from pydantic import BaseModel, Field

from ._errors import StartError
from ._settings import read_local, variable

Files = Iterable[str | os.PathLike[str]] | Mapping[str, bytes]

_PAUSE = 0.25
_UNSET: Any = object()


class Usage(BaseModel):
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    turns: int


class Request(BaseModel):
    """Something that only a person can settle."""

    id: str
    kind: Literal["approval", "question", "outcome_unknown"]
    agent: str
    tool: str | None = None
    arguments: Any = None
    question: str | None = None
    reason: str | None = None
    answer_schema: Any = Field(None, validation_alias="schema")


class File(BaseModel):
    name: str
    size: int
    sha256: str
    produced: bool


class Goal(BaseModel):
    id: str
    agent: str
    status: Literal["running", "waiting", "completed", "stopped", "failed", "cancelled"]
    stop_reason: str | None
    detail: str | None
    output: str | None
    usage: Usage
    requests: list[Request]
    files: list[File]
    trace_id: str
    last_event: int

    @property
    def has_ended(self) -> bool:
        return self.status not in ("running", "waiting")


class ApiError(Exception):
    """Muster refused a request."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"{detail} (HTTP {status})")
        self.status, self.detail = status, detail


def _check(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    response.read()
    is_problem = "problem+json" in response.headers.get("content-type", "")
    raise ApiError(response.status_code, response.json()["detail"] if is_problem else response.reason_phrase)


def _path(goal: str, *rest: str) -> str:
    # An unescaped `..` would be resolved as part of the URL.
    return "/".join(["/v1/goals", *(quote(part, safe="").replace(".", "%2E") for part in (goal, *rest))])


class _Patience:
    """How long an outage is sat out."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._since: float | None = None

    def reset(self) -> None:
        self._since = None

    def wait_or_raise(self, fault: Exception) -> None:
        if self._since is None:
            self._since = time.monotonic()
        is_passing = not isinstance(fault, ApiError) or fault.status in (429, 502, 503, 504)
        if not is_passing or time.monotonic() - self._since >= self._seconds:
            raise fault
        time.sleep(_PAUSE)


class Client:
    """Every call is safe to repeat, and is repeated through an outage of up to `patience` seconds."""

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = 30) -> None:
        address = httpx.URL(url or variable("MUSTER_URL", "http://127.0.0.1:7420"))
        is_local = address.host in ("127.0.0.1", "::1", "localhost")
        token = token or variable("MUSTER_TOKEN")
        if not token and not is_local:
            raise StartError("Set MUSTER_TOKEN: the data folder's token is sent only to this machine.")
        self._patience = patience
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token or read_local('token', 'MUSTER_TOKEN')}"},
            timeout=httpx.Timeout(60, connect=5),
            trust_env=not is_local,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def submit(
        self, input: Any, *, agent: str | None = None, id: str | None = None, files: Files = (), **fields: Any
    ) -> Goal:
        """`files` are paths, or contents by name. `fields` are others of a new goal, such as `limits`."""
        body = {"input": input, "agent": agent, "id": id or secrets.token_hex(8), "files": self._upload(files)}
        return self._goal("POST", "/v1/goals", json=body | fields)

    def get(self, goal: str) -> Goal:
        return self._goal("GET", _path(goal))

    def wait(self, goal: str, timeout: float | None = None) -> Goal:
        """Returns when the goal has ended or waits for a person. Raises `TimeoutError` after `timeout` seconds."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        found = self.get(goal)
        while found.status == "running":
            left = deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"The goal {goal} is still running.")
            try:
                # The reply only says when to look again, and `get` deals with any fault.
                self._http.get(_path(goal), params={"wait": "true"}, timeout=min(left, 60)).raise_for_status()
            except httpx.HTTPError:
                time.sleep(min(left, _PAUSE))
            found = self.get(goal)
        return found

    def events(self, goal: str, after: int = 0) -> Iterator[dict[str, Any]]:
        """The goal's events after the one with that id, live and each once, until it has ended."""
        patience = _Patience(self._patience)
        while True:
            try:
                with self._http.stream("GET", _path(goal, "events"), headers={"Last-Event-ID": str(after)}) as stream:
                    _check(stream)
                    patience.reset()
                    for line in _lines(stream):
                        if line.startswith(b"data:"):
                            event = json.loads(line.removeprefix(b"data:"))
                            after = event["id"]
                            yield event
                found = self.get(goal)
                if found.has_ended and found.last_event <= after:
                    return
                time.sleep(_PAUSE)
            except (httpx.TransportError, ApiError) as fault:
                patience.wait_or_raise(fault)

    def answer(
        self,
        goal: str,
        request: str,
        *,
        approve: bool | None = None,
        reason: str | None = None,
        arguments: Mapping[str, Any] | None = None,
        value: Any = _UNSET,
        retry: bool | None = None,
    ) -> Goal:
        """Give one of `approve`, `value` and `retry`. A request that is already settled raises `ApiError` 409."""
        body = {"approve": approve, "reason": reason, "arguments": arguments, "retry": retry}
        given = {} if value is _UNSET else {"value": value}
        return self._goal("POST", _path(goal, "requests", request), json=body | given)

    def send(self, goal: str, input: Any = None, *, id: str | None = None, files: Files = (), **fields: Any) -> Goal:
        """Steers a running goal, or continues an ended one."""
        body = {"input": input, "id": id or secrets.token_hex(8), "files": self._upload(files)}
        return self._goal("POST", _path(goal, "messages"), json=body | fields)

    def cancel(self, goal: str) -> Goal:
        return self._goal("POST", _path(goal, "cancel"))

    def file(self, goal: str, name: str) -> bytes:
        return self._request("GET", _path(goal, "files", name)).content

    def _upload(self, files: Files) -> list[str]:
        if isinstance(files, str):
            raise TypeError("`files` is a list of paths, or a mapping from names to contents.")
        named = (
            files.items() if isinstance(files, Mapping) else ((Path(at).name, Path(at).read_bytes()) for at in files)
        )
        uploads = (self._request("POST", "/v1/files", params={"name": name}, content=data) for name, data in named)
        return [upload.json()["id"] for upload in uploads]

    def _goal(self, method: str, path: str, **options: Any) -> Goal:
        return Goal.model_validate_json(self._request(method, path, **options).content)

    def _request(self, method: str, path: str, **options: Any) -> httpx.Response:
        patience = _Patience(self._patience)
        while True:
            try:
                return _check(self._http.request(method, path, **options))
            except (httpx.TransportError, ApiError) as fault:
                patience.wait_or_raise(fault)


def _lines(stream: httpx.Response) -> Iterator[bytes]:
    """Unlike `iter_lines`, it does not break at characters such as U+2028, which JSON may hold as they are."""
    line = bytearray()
    for chunk in stream.iter_bytes():
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            yield bytes(line + ending)
            line.clear()
        line += rest
