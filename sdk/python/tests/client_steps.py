"""Takes the client through every call. `tests/e2e/sdk/python.rs` runs it against a real coordinator."""

import sys
from collections.abc import Callable

from muster import ApiError, Client


def raised(kind: type[Exception], call: Callable[[], object]) -> Exception:
    try:
        call()
    except kind as error:
        return error
    sys.exit(f"no {kind.__name__} was raised")


with Client(patience=90) as client:
    content = bytes(range(256))
    goal = client.submit("Ask\u2028me", id="g", files={"a b?.bin": content}, limits={"turns": 9})
    assert client.submit("Other", id="g").id == goal.id == "g"
    assert client.file("g", "a b?.bin") == content

    [question] = client.wait("g").requests
    assert (question.kind, question.question, question.answer_schema) == ("question", "How many?", {"type": "integer"})
    assert raised(ApiError, lambda: client.answer("g", question.id, value="three")).status == 422
    client.answer("g", question.id, value=3)
    [approval] = client.wait("g").requests
    assert (approval.kind, approval.tool, approval.arguments) == ("approval", "pay", {"count": 3})

    # The test kills the coordinator here, in the middle of the stream.
    events = client.events("g")
    seen = [next(events)]
    print("following", flush=True)
    input()
    client.answer("g", approval.id, approve=True)
    seen += events
    goal = client.get("g")
    assert (goal.status, goal.output, goal.usage.turns) == ("completed", "paid", 3), goal
    assert [event["id"] for event in seen] == list(range(1, goal.last_event + 1))
    assert "Ask\u2028me" in (event.get("input") for event in seen) and seen[-1]["type"] == "ended"

    client.send("g", "Hang")
    raised(TimeoutError, lambda: client.wait("g", timeout=0.3))
    client.cancel("g")
    later = list(client.events("g", after=goal.last_event))
    assert [event["id"] for event in later] == list(range(goal.last_event + 1, client.get("g").last_event + 1))
    assert (later[0]["type"], client.wait("g").status) == ("messaged", "cancelled")

    assert raised(ApiError, lambda: client.get("missing")).status == 404
    assert raised(ApiError, lambda: next(client.events("missing"))).status == 404
    assert "no agent `nobody`" in str(raised(ApiError, lambda: client.submit("Go", agent="nobody")))
    assert raised(ApiError, lambda: Client(token="wrong").get("g")).status == 401
