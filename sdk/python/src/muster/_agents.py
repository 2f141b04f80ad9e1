"""A function as an agent. It is called once for each turn, perhaps in another process each time."""

import json
import threading
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal

from pydantic_core import to_json

from . import _tracing
from . import _wire_pb2 as wire
from ._service import Execution, Service, text_of

Role = Literal["user", "assistant", "tool"]
_ROLES: dict[int, Role] = {wire.ROLE_USER: "user", wire.ROLE_ASSISTANT: "assistant", wire.ROLE_TOOL: "tool"}


@dataclass(frozen=True)
class ToolCall:
    """An agent that returns one, or a list of them, has Muster make the calls. Its next turn has the results."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    id: str = ""
    """The `tool_call_id` of its result. One is made if it is empty."""


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Message:
    role: Role
    text: str
    tool_calls: list[ToolCall]
    tool_call_id: str
    is_error: bool


@dataclass(frozen=True)
class Turn:
    """All that the agent has been told and has said."""

    instructions: str
    tools: list[ToolSpec]
    messages: list[Message]
    traceparent: str | None
    cancelled: threading.Event

    @property
    def task(self) -> str:
        """The first message."""
        return self.messages[0].text

    @property
    def results(self) -> list[Message]:
        """The results of the calls of its last turn, in their order."""
        news = takewhile(lambda message: message.role != "assistant", reversed(self.messages))
        return [message for message in news if message.role == "tool"][::-1]


def _read(message: wire.Message) -> Message:
    calls = [ToolCall(call.name, json.loads(call.arguments), call.id) for call in message.tool_calls]
    return Message(_ROLES[message.role], message.text, calls, message.tool_call_id, message.is_error)


def _write(reply: object, position: int) -> wire.Message:
    calls: list[Any] = list(reply) if isinstance(reply, list | tuple) else [reply]
    if reply is None:
        raise TypeError("An agent returns its result or its tool calls, and not None.")
    if not any(isinstance(call, ToolCall) for call in calls):
        return wire.Message(role=wire.ROLE_ASSISTANT, text=text_of(to_json(reply)))
    made = [
        wire.ToolCall(id=call.id or f"call_{position}_{number}", name=call.name, arguments=_object(call.arguments))
        for number, call in enumerate(calls)
    ]
    return wire.Message(role=wire.ROLE_ASSISTANT, tool_calls=made)


def _object(arguments: dict[str, Any]) -> str:
    return text_of(to_json(dict(arguments)))


class Agent(Service):
    kind = "agent"
    # An uncertain turn would be taken again and again, with all that the agent does out of Muster's sight.
    unexpected = wire.FAILURE_KIND_PERMANENT

    def run(self, work: wire.Ruling, execution: Execution) -> wire.Report:
        turn = Turn(
            instructions=work.turn.system,
            tools=[ToolSpec(tool.name, tool.description, json.loads(tool.parameters)) for tool in work.turn.tools],
            messages=[_read(message) for message in work.turn.messages],
            traceparent=_tracing.current_traceparent(),
            cancelled=execution.cancelled,
        )
        reply = execution.call(lambda: self.function(turn))
        return wire.Report(decision=wire.Decision(message=_write(reply, len(turn.messages))))
