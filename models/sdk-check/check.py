"""Holds recorded requests to the official SDKs' types, then sends each to the mock through the SDK's client.

The file named on the command line has the mock's `url` and `key`, and `cases`: each an `api`, a
`request`, and the `reply` that Muster's adapter made of the mock's answer. `embeddings` has a `request`
and the `vectors` that Muster read.
"""

import collections.abc
import json
import sys
import types
from functools import cache
from pathlib import Path
from typing import Any, Literal, Required, Union, get_args, get_origin

import anthropic
import openai
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.embedding_create_params import EmbeddingCreateParams
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from typing_extensions import get_type_hints, is_typeddict

Json = dict[str, Any]
Reply = tuple[str, list[tuple[str, Any]], int]


@cache
def fields(kind: Any) -> tuple[dict[str, Any], set[str]]:
    marked = get_type_hints(kind, include_extras=True)
    origins: dict[str, object] = {name: get_origin(hint) for name, hint in marked.items()}
    return get_type_hints(kind), {name for name, origin in origins.items() if origin is Required}


def fits(value: Any, kind: Any) -> bool:
    """Stricter than pydantic, which skips unknown keys and checks an `Iterable` only as it is used."""
    origin, inner = get_origin(kind), get_args(kind)
    if is_typeddict(kind):
        hints, required = fields(kind)
        if not isinstance(value, dict) or not required <= value.keys() <= hints.keys():
            return False
        return all(fits(item, hints[name]) for name, item in value.items())
    if origin in (Union, types.UnionType):
        return any(fits(value, one) for one in inner)
    if origin is Literal:
        return value in inner
    if origin in (list, collections.abc.Iterable):
        return isinstance(value, list) and all(fits(item, inner[0]) for item in value)
    return isinstance(value, origin or kind)


def chat(url: str, key: str, request: Json) -> Reply:
    client = openai.OpenAI(base_url=url, api_key=key, max_retries=0, _strict_response_validation=True)
    with client.chat.completions.stream(**request) as stream:
        stream.until_done()
        completion = stream.current_completion_snapshot
    message = completion.choices[0].message
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []]
    return message.content or message.refusal or "", calls, completion.usage.completion_tokens


def responses(url: str, key: str, request: Json) -> Reply:
    client = openai.OpenAI(base_url=url, api_key=key, max_retries=0, _strict_response_validation=True)
    with client.responses.stream(**request) as stream:
        events = list(stream)
    response = events[-1].response
    text = "".join(event.delta for event in events if event.type.endswith(("text.delta", "refusal.delta")))
    calls = [(item.name, json.loads(item.arguments)) for item in response.output if item.type == "function_call"]
    return text, calls, response.usage.output_tokens


def messages(url: str, key: str, request: Json) -> Reply:
    host = url.removesuffix("/v1")
    client = anthropic.Anthropic(base_url=host, api_key=key, max_retries=0, _strict_response_validation=True)
    with client.messages.stream(**request) as stream:
        message = stream.get_final_message()
    calls = [(block.name, block.input) for block in message.content if block.type == "tool_use"]
    return "".join(block.text for block in message.content if block.type == "text"), calls, message.usage.output_tokens


APIS = {
    "openai-chat": (CompletionCreateParamsStreaming, chat),
    "openai-responses": (ResponseCreateParamsStreaming, responses),
    "anthropic": (MessageCreateParamsStreaming, messages),
}


def check_embeddings(url: str, key: str, request: Json, vectors: list[list[float]]) -> None:
    hints, required = fields(EmbeddingCreateParams)
    assert required <= request.keys() <= hints.keys(), f"EmbeddingCreateParams does not accept {request}"
    client = openai.OpenAI(base_url=url, api_key=key, max_retries=0, _strict_response_validation=True)
    reply = client.embeddings.create(**request, encoding_format="float")
    assert [item.embedding for item in reply.data] == vectors


def main() -> None:
    given = json.loads(Path(sys.argv[1]).read_bytes())
    check_embeddings(given["url"], given["key"], **given["embeddings"])
    for case in given["cases"]:
        (kind, send), request, ours = APIS[case["api"]], case["request"], case["reply"]
        # Compatible servers add `reasoning_content`. OpenAI never sends it, so it never gets it back.
        history = "input" if "input" in request else "messages"
        items = [{name: item[name] for name in item.keys() - {"reasoning_content"}} for item in request[history]]
        assert fits({**request, history: items}, kind), f"{kind.__name__} does not accept {request}"
        assert not fits({**request, history: [{**items[-1], "colour": "red"}]}, kind), "the check lets anything pass"

        del request["stream"]
        theirs = send(given["url"], given["key"], request)
        calls = [(name, json.loads(arguments)) for name, arguments in ours["calls"]]
        assert theirs == (ours["text"], calls, ours["output_tokens"]), f"{case['api']}: {theirs} is not {ours}"


if __name__ == "__main__":
    main()
