"""A typed function as a tool."""

import inspect
import json
import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from . import _tracing
from . import _wire_pb2 as wire
from ._errors import Failed, Undeliverable
from ._service import MAX_VALUE_BYTES, Execution, Service, redact, text_of

Effect = Literal["read", "idempotent", "write"]

_MAX_FILES_BYTES = 256 << 20
_SAY_NOTHING: list[dict[str, str]] = [{}, {"type": "string"}, {"type": "null"}]


class Call:
    """What a tool knows of one call. A parameter of this type gets it, and is left out of the schema."""

    def __init__(self, work: wire.ToolWork, execution: Execution) -> None:
        self.idempotency_key = work.idempotency_key
        """The same for every attempt at this call."""
        self.callback_url = work.callback_url or None
        """Where the result is to be POSTed, if the tool has `job.callback`. It is a secret."""
        self.traceparent = _tracing.current_traceparent()
        """The header that puts a request in the goal's trace."""
        self.cancelled = execution.cancelled
        """For blocking code, which cannot be interrupted: it is set once the result is no longer wanted."""
        self._files = {f"file:{file.name}": file for file in work.files}
        self._attached: list[wire.Attachment] = []

    def file(self, handle: str) -> bytes:
        """The file whose handle, `file:NAME`, is one of the arguments."""
        if handle not in self._files:
            raise Failed(f"There is no file `{handle}`. A handle is `file:NAME`.")
        return self._files[handle].content

    def attach(self, name: str, content: bytes) -> None:
        """Gives the goal a file, if the call succeeds."""
        self._attached.append(wire.Attachment(name=name, content=content))


def _checked(files: list[wire.Attachment]) -> list[wire.Attachment]:
    sizes = [len(file.content) for file in files]
    if max(sizes, default=0) > MAX_VALUE_BYTES or sum(sizes) > _MAX_FILES_BYTES:
        each, together = MAX_VALUE_BYTES >> 20, _MAX_FILES_BYTES >> 20
        raise Undeliverable(f"It ran, but its files are over {each} MiB each or {together} MiB in all.")
    for name in (file.name for file in files):
        if name in ("", ".", "..") or len(name.encode()) > 255 or re.search(r"[/\\\x00-\x1f\x7f-\x9f]", name):
            raise Undeliverable(f"It ran, but `{name}` cannot be the name of a file.")
    return files


class _WithoutTitles(GenerateJsonSchema):
    """They repeat the names, at the cost of tokens in every turn."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


@dataclass
class Tool(Service):
    kind = "tool"
    unexpected = wire.FAILURE_KIND_UNCERTAIN
    description: str
    effect: Effect | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.effect not in (None, "read", "idempotent", "write"):
            raise ValueError(f'The effect of `{self.name}` must be "read", "idempotent" or "write".')
        hints = get_type_hints(self.function, include_extras=True)
        self._wanting_call: list[str] = []
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(self.function).parameters.items():
            if name not in hints or parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"The parameter `{name}` of `{self.name}` needs a type, and to be given by its name.")
            if hints[name] is Call:
                self._wanting_call.append(name)
                continue
            # The prefix keeps a parameter such as `schema` or `_id` clear of what pydantic reserves.
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[f"given_{name}"] = (Annotated[hints[name], Field(alias=name)], default)
        self._arguments = create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)
        self._result: TypeAdapter[Any] = TypeAdapter(hints.get("return", Any))
        self._offer = self._describe()

    def _describe(self) -> str:
        parameters = self._arguments.model_json_schema(schema_generator=_WithoutTitles)
        returns = self._result.json_schema(mode="serialization", schema_generator=_WithoutTitles)
        for schema in (parameters, returns):
            schema.pop("title", None)
        offered = {
            "description": self.description,
            "parameters": parameters,
            "returns": None if returns in _SAY_NOTHING else returns,
            "effect": self.effect,
        }
        return json.dumps({"tools": [offered]}, allow_nan=False)

    def offer(self) -> str:
        return self._offer

    def run(self, work: wire.Ruling, execution: Execution) -> wire.Report:
        if work.tool.discover:
            return wire.Report(output=wire.ToolOutput(text=self._offer))
        try:
            given = self._arguments.model_validate_json(work.tool.arguments)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise Failed(f"The arguments do not fit: {'; '.join(faults)}") from None
        call = Call(work.tool, execution)
        arguments = {name.removeprefix("given_"): value for name, value in given}
        result = execution.call(lambda: self.function(**arguments, **dict.fromkeys(self._wanting_call, call)))
        # A result of another type than was declared is Muster's to refuse: it tells the model that the call was made.
        text = text_of(self._result.dump_json(result, by_alias=True, warnings=False))
        return wire.Report(output=wire.ToolOutput(text=redact(work.tool, text), files=_checked(call._attached)))
