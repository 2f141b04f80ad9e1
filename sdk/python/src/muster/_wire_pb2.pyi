# Written by generate.py.
# ruff: noqa
# fmt: off
# mypy: ignore-errors
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Role(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ROLE_USER: _ClassVar[Role]
    ROLE_ASSISTANT: _ClassVar[Role]
    ROLE_TOOL: _ClassVar[Role]

class Finish(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FINISH_COMPLETE: _ClassVar[Finish]
    FINISH_CUT_OFF: _ClassVar[Finish]
    FINISH_REFUSED: _ClassVar[Finish]

class EffectClass(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EFFECT_CLASS_WRITE: _ClassVar[EffectClass]
    EFFECT_CLASS_IDEMPOTENT: _ClassVar[EffectClass]
    EFFECT_CLASS_READ: _ClassVar[EffectClass]

class FailureKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FAILURE_KIND_PERMANENT: _ClassVar[FailureKind]
    FAILURE_KIND_UNAVAILABLE: _ClassVar[FailureKind]
    FAILURE_KIND_UNREACHABLE: _ClassVar[FailureKind]
    FAILURE_KIND_UNCERTAIN: _ClassVar[FailureKind]
    FAILURE_KIND_LOST: _ClassVar[FailureKind]
    FAILURE_KIND_WITHDRAWN: _ClassVar[FailureKind]
    FAILURE_KIND_OVERFLOW: _ClassVar[FailureKind]
    FAILURE_KIND_UNPAID: _ClassVar[FailureKind]

class Standing(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STANDING_UNDECIDED: _ClassVar[Standing]
    STANDING_GRANTED: _ClassVar[Standing]
    STANDING_SETTLED: _ClassVar[Standing]
ROLE_USER: Role
ROLE_ASSISTANT: Role
ROLE_TOOL: Role
FINISH_COMPLETE: Finish
FINISH_CUT_OFF: Finish
FINISH_REFUSED: Finish
EFFECT_CLASS_WRITE: EffectClass
EFFECT_CLASS_IDEMPOTENT: EffectClass
EFFECT_CLASS_READ: EffectClass
FAILURE_KIND_PERMANENT: FailureKind
FAILURE_KIND_UNAVAILABLE: FailureKind
FAILURE_KIND_UNREACHABLE: FailureKind
FAILURE_KIND_UNCERTAIN: FailureKind
FAILURE_KIND_LOST: FailureKind
FAILURE_KIND_WITHDRAWN: FailureKind
FAILURE_KIND_OVERFLOW: FailureKind
FAILURE_KIND_UNPAID: FailureKind
STANDING_UNDECIDED: Standing
STANDING_GRANTED: Standing
STANDING_SETTLED: Standing

class Message(_message.Message):
    __slots__ = ("role", "text", "tool_calls", "tool_call_id", "is_error", "native", "images")
    ROLE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALLS_FIELD_NUMBER: _ClassVar[int]
    TOOL_CALL_ID_FIELD_NUMBER: _ClassVar[int]
    IS_ERROR_FIELD_NUMBER: _ClassVar[int]
    NATIVE_FIELD_NUMBER: _ClassVar[int]
    IMAGES_FIELD_NUMBER: _ClassVar[int]
    role: Role
    text: str
    tool_calls: _containers.RepeatedCompositeFieldContainer[ToolCall]
    tool_call_id: str
    is_error: bool
    native: Native
    images: _containers.RepeatedCompositeFieldContainer[Image]
    def __init__(self, role: _Optional[_Union[Role, str]] = ..., text: _Optional[str] = ..., tool_calls: _Optional[_Iterable[_Union[ToolCall, _Mapping]]] = ..., tool_call_id: _Optional[str] = ..., is_error: _Optional[bool] = ..., native: _Optional[_Union[Native, _Mapping]] = ..., images: _Optional[_Iterable[_Union[Image, _Mapping]]] = ...) -> None: ...

class Image(_message.Message):
    __slots__ = ("media_type", "hash", "base64")
    MEDIA_TYPE_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    BASE64_FIELD_NUMBER: _ClassVar[int]
    media_type: str
    hash: str
    base64: str
    def __init__(self, media_type: _Optional[str] = ..., hash: _Optional[str] = ..., base64: _Optional[str] = ...) -> None: ...

class ToolCall(_message.Message):
    __slots__ = ("id", "name", "arguments")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    arguments: str
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., arguments: _Optional[str] = ...) -> None: ...

class Native(_message.Message):
    __slots__ = ("api", "model", "json")
    API_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    api: str
    model: str
    json: str
    def __init__(self, api: _Optional[str] = ..., model: _Optional[str] = ..., json: _Optional[str] = ...) -> None: ...

class ToolSpec(_message.Message):
    __slots__ = ("name", "description", "parameters")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    PARAMETERS_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    parameters: str
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., parameters: _Optional[str] = ...) -> None: ...

class Tokens(_message.Message):
    __slots__ = ("input", "output", "cache_read", "cache_write", "reasoning")
    INPUT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    CACHE_READ_FIELD_NUMBER: _ClassVar[int]
    CACHE_WRITE_FIELD_NUMBER: _ClassVar[int]
    REASONING_FIELD_NUMBER: _ClassVar[int]
    input: int
    output: int
    cache_read: int
    cache_write: int
    reasoning: int
    def __init__(self, input: _Optional[int] = ..., output: _Optional[int] = ..., cache_read: _Optional[int] = ..., cache_write: _Optional[int] = ..., reasoning: _Optional[int] = ...) -> None: ...

class Decision(_message.Message):
    __slots__ = ("message", "tokens", "finish")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    FINISH_FIELD_NUMBER: _ClassVar[int]
    message: Message
    tokens: Tokens
    finish: Finish
    def __init__(self, message: _Optional[_Union[Message, _Mapping]] = ..., tokens: _Optional[_Union[Tokens, _Mapping]] = ..., finish: _Optional[_Union[Finish, str]] = ...) -> None: ...

class Holder(_message.Message):
    __slots__ = ("worker", "ticket")
    WORKER_FIELD_NUMBER: _ClassVar[int]
    TICKET_FIELD_NUMBER: _ClassVar[int]
    worker: str
    ticket: int
    def __init__(self, worker: _Optional[str] = ..., ticket: _Optional[int] = ...) -> None: ...

class AttemptId(_message.Message):
    __slots__ = ("goal", "node", "attempt")
    GOAL_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    goal: str
    node: int
    attempt: int
    def __init__(self, goal: _Optional[str] = ..., node: _Optional[int] = ..., attempt: _Optional[int] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("id", "agent_node", "head_start", "start_by_ms", "has_workspace")
    ID_FIELD_NUMBER: _ClassVar[int]
    AGENT_NODE_FIELD_NUMBER: _ClassVar[int]
    HEAD_START_FIELD_NUMBER: _ClassVar[int]
    START_BY_MS_FIELD_NUMBER: _ClassVar[int]
    HAS_WORKSPACE_FIELD_NUMBER: _ClassVar[int]
    id: AttemptId
    agent_node: int
    head_start: ToolWork
    start_by_ms: int
    has_workspace: bool
    def __init__(self, id: _Optional[_Union[AttemptId, _Mapping]] = ..., agent_node: _Optional[int] = ..., head_start: _Optional[_Union[ToolWork, _Mapping]] = ..., start_by_ms: _Optional[int] = ..., has_workspace: _Optional[bool] = ...) -> None: ...

class Attachment(_message.Message):
    __slots__ = ("name", "content")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    content: bytes
    def __init__(self, name: _Optional[str] = ..., content: _Optional[bytes] = ...) -> None: ...

class WorkspaceFile(_message.Message):
    __slots__ = ("path", "hash", "content")
    PATH_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    path: str
    hash: str
    content: bytes
    def __init__(self, path: _Optional[str] = ..., hash: _Optional[str] = ..., content: _Optional[bytes] = ...) -> None: ...

class FileChange(_message.Message):
    __slots__ = ("path", "base_hash", "content")
    PATH_FIELD_NUMBER: _ClassVar[int]
    BASE_HASH_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    path: str
    base_hash: str
    content: bytes
    def __init__(self, path: _Optional[str] = ..., base_hash: _Optional[str] = ..., content: _Optional[bytes] = ...) -> None: ...

class Pending(_message.Message):
    __slots__ = ("state", "question", "schema", "poll_after_ms", "cancellable")
    STATE_FIELD_NUMBER: _ClassVar[int]
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    SCHEMA_FIELD_NUMBER: _ClassVar[int]
    POLL_AFTER_MS_FIELD_NUMBER: _ClassVar[int]
    CANCELLABLE_FIELD_NUMBER: _ClassVar[int]
    state: str
    question: str
    schema: str
    poll_after_ms: int
    cancellable: bool
    def __init__(self, state: _Optional[str] = ..., question: _Optional[str] = ..., schema: _Optional[str] = ..., poll_after_ms: _Optional[int] = ..., cancellable: _Optional[bool] = ...) -> None: ...

class Resume(_message.Message):
    __slots__ = ("state", "is_poll", "answer", "cancel")
    STATE_FIELD_NUMBER: _ClassVar[int]
    IS_POLL_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    state: str
    is_poll: bool
    answer: str
    cancel: bool
    def __init__(self, state: _Optional[str] = ..., is_poll: _Optional[bool] = ..., answer: _Optional[str] = ..., cancel: _Optional[bool] = ...) -> None: ...

class ToolWork(_message.Message):
    __slots__ = ("tool", "arguments", "effect", "idempotency_key", "files", "memory", "workspace", "resume", "discover", "callback_url")
    TOOL_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    WORKSPACE_FIELD_NUMBER: _ClassVar[int]
    RESUME_FIELD_NUMBER: _ClassVar[int]
    DISCOVER_FIELD_NUMBER: _ClassVar[int]
    CALLBACK_URL_FIELD_NUMBER: _ClassVar[int]
    tool: str
    arguments: str
    effect: EffectClass
    idempotency_key: str
    files: _containers.RepeatedCompositeFieldContainer[Attachment]
    memory: MemoryScope
    workspace: _containers.RepeatedCompositeFieldContainer[WorkspaceFile]
    resume: Resume
    discover: bool
    callback_url: str
    def __init__(self, tool: _Optional[str] = ..., arguments: _Optional[str] = ..., effect: _Optional[_Union[EffectClass, str]] = ..., idempotency_key: _Optional[str] = ..., files: _Optional[_Iterable[_Union[Attachment, _Mapping]]] = ..., memory: _Optional[_Union[MemoryScope, _Mapping]] = ..., workspace: _Optional[_Iterable[_Union[WorkspaceFile, _Mapping]]] = ..., resume: _Optional[_Union[Resume, _Mapping]] = ..., discover: _Optional[bool] = ..., callback_url: _Optional[str] = ...) -> None: ...

class MemoryScope(_message.Message):
    __slots__ = ("agent", "user", "embedding_model")
    AGENT_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    EMBEDDING_MODEL_FIELD_NUMBER: _ClassVar[int]
    agent: str
    user: str
    embedding_model: str
    def __init__(self, agent: _Optional[str] = ..., user: _Optional[str] = ..., embedding_model: _Optional[str] = ...) -> None: ...

class HistoryPrefix(_message.Message):
    __slots__ = ("length", "hash")
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    length: int
    hash: bytes
    def __init__(self, length: _Optional[int] = ..., hash: _Optional[bytes] = ...) -> None: ...

class TurnWork(_message.Message):
    __slots__ = ("model", "system", "tools", "cached", "messages", "whole", "max_output_tokens")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    CACHED_FIELD_NUMBER: _ClassVar[int]
    MESSAGES_FIELD_NUMBER: _ClassVar[int]
    WHOLE_FIELD_NUMBER: _ClassVar[int]
    MAX_OUTPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    model: str
    system: str
    tools: _containers.RepeatedCompositeFieldContainer[ToolSpec]
    cached: int
    messages: _containers.RepeatedCompositeFieldContainer[Message]
    whole: HistoryPrefix
    max_output_tokens: int
    def __init__(self, model: _Optional[str] = ..., system: _Optional[str] = ..., tools: _Optional[_Iterable[_Union[ToolSpec, _Mapping]]] = ..., cached: _Optional[int] = ..., messages: _Optional[_Iterable[_Union[Message, _Mapping]]] = ..., whole: _Optional[_Union[HistoryPrefix, _Mapping]] = ..., max_output_tokens: _Optional[int] = ...) -> None: ...

class ToolOutput(_message.Message):
    __slots__ = ("text", "files", "changes", "is_error", "pending")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    IS_ERROR_FIELD_NUMBER: _ClassVar[int]
    PENDING_FIELD_NUMBER: _ClassVar[int]
    text: str
    files: _containers.RepeatedCompositeFieldContainer[Attachment]
    changes: _containers.RepeatedCompositeFieldContainer[FileChange]
    is_error: bool
    pending: Pending
    def __init__(self, text: _Optional[str] = ..., files: _Optional[_Iterable[_Union[Attachment, _Mapping]]] = ..., changes: _Optional[_Iterable[_Union[FileChange, _Mapping]]] = ..., is_error: _Optional[bool] = ..., pending: _Optional[_Union[Pending, _Mapping]] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("kind", "message", "retry_after_ms")
    KIND_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_MS_FIELD_NUMBER: _ClassVar[int]
    kind: FailureKind
    message: str
    retry_after_ms: int
    def __init__(self, kind: _Optional[_Union[FailureKind, str]] = ..., message: _Optional[str] = ..., retry_after_ms: _Optional[int] = ...) -> None: ...

class Claim(_message.Message):
    __slots__ = ("wants_work", "cached", "cached_files")
    WANTS_WORK_FIELD_NUMBER: _ClassVar[int]
    CACHED_FIELD_NUMBER: _ClassVar[int]
    CACHED_FILES_FIELD_NUMBER: _ClassVar[int]
    wants_work: bool
    cached: HistoryPrefix
    cached_files: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, wants_work: _Optional[bool] = ..., cached: _Optional[_Union[HistoryPrefix, _Mapping]] = ..., cached_files: _Optional[_Iterable[str]] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("id", "holder", "claim", "output", "decision", "failure")
    ID_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    CLAIM_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    id: AttemptId
    holder: Holder
    claim: Claim
    output: ToolOutput
    decision: Decision
    failure: Failure
    def __init__(self, id: _Optional[_Union[AttemptId, _Mapping]] = ..., holder: _Optional[_Union[Holder, _Mapping]] = ..., claim: _Optional[_Union[Claim, _Mapping]] = ..., output: _Optional[_Union[ToolOutput, _Mapping]] = ..., decision: _Optional[_Union[Decision, _Mapping]] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

class Ruling(_message.Message):
    __slots__ = ("standing", "tool", "turn")
    STANDING_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    TURN_FIELD_NUMBER: _ClassVar[int]
    standing: Standing
    tool: ToolWork
    turn: TurnWork
    def __init__(self, standing: _Optional[_Union[Standing, str]] = ..., tool: _Optional[_Union[ToolWork, _Mapping]] = ..., turn: _Optional[_Union[TurnWork, _Mapping]] = ...) -> None: ...

class Recall(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: AttemptId
    def __init__(self, id: _Optional[_Union[AttemptId, _Mapping]] = ...) -> None: ...
