"""Tools and agents for Muster as Python functions, and a client for its goals."""

from ._agents import Message, ToolCall, ToolSpec, Turn
from ._client import ApiError, Client, File, Goal, Request, Usage
from ._errors import Failed, StartError, TryLater
from ._tools import Call
from ._worker import Worker

__all__ = [
    "ApiError",
    "Call",
    "Client",
    "Failed",
    "File",
    "Goal",
    "Message",
    "Request",
    "StartError",
    "ToolCall",
    "ToolSpec",
    "TryLater",
    "Turn",
    "Usage",
    "Worker",
]
