"""Drives Muster with the official A2A client, as a caller who may submit and not approve."""

import asyncio
import os

import httpx
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_artifact_text, get_message_text, new_text_message
from a2a.types import (
    CancelTaskRequest,
    GetTaskRequest,
    ListTasksRequest,
    Role,
    SendMessageConfiguration,
    SendMessageRequest,
    TaskState,
)
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError, UnsupportedOperationError


def saying(text, at_once=False, **place):
    wishes = SendMessageConfiguration(return_immediately=at_once)
    return SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER, **place), configuration=wishes)


async def refused(error, call):
    try:
        await call
    except error:
        return
    raise AssertionError(f"no {error}")


async def main():
    http = httpx.AsyncClient(headers={"Authorization": f"Bearer {os.environ['MUSTER_TOKEN']}"}, timeout=60)
    plain, streaming = [
        await create_client(os.environ["MUSTER_URL"], ClientConfig(httpx_client=http, streaming=streams))
        for streams in (False, True)
    ]

    async def send(request):
        return [event async for event in plain.send_message(request)][-1].task

    request = saying("look")
    first = await send(request)
    assert get_artifact_text(first.artifacts[0]) == "Heard: seen", first
    assert (await send(request)).id == first.id
    second = await send(saying("more", context_id=first.context_id))
    assert second.id != first.id and get_artifact_text(second.artifacts[0]) == "Then: more", second
    assert get_artifact_text((await plain.get_task(GetTaskRequest(id=first.id))).artifacts[0]) == "Heard: seen"

    asking = await send(saying("ask"))
    assert asking.status.state == TaskState.TASK_STATE_INPUT_REQUIRED, asking
    assert get_message_text(asking.status.message) == "Which city?"
    events = [event async for event in streaming.send_message(saying("Oslo", task_id=asking.id))]
    assert events[0].HasField("task"), events
    assert get_artifact_text(events[-2].artifact_update.artifact) == "Heard: Oslo", events
    assert events[-1].status_update.status.state == TaskState.TASK_STATE_COMPLETED

    paying = await send(saying("pay", at_once=True))
    while not paying.status.HasField("message"):
        paying = await plain.get_task(GetTaskRequest(id=paying.id))
    assert paying.status.state == TaskState.TASK_STATE_WORKING, paying
    await refused(UnsupportedOperationError, send(saying("approve", task_id=paying.id)))
    cancelled = await plain.cancel_task(CancelTaskRequest(id=paying.id))
    assert cancelled.status.state == TaskState.TASK_STATE_CANCELED
    await refused(TaskNotCancelableError, plain.cancel_task(CancelTaskRequest(id=first.id)))
    await refused(TaskNotFoundError, plain.get_task(GetTaskRequest(id="nothing.1")))

    page = await plain.list_tasks(ListTasksRequest(page_size=2))
    rest = await plain.list_tasks(ListTasksRequest(page_size=2, page_token=page.next_page_token))
    assert [task.id for task in [*page.tasks, *rest.tasks]] == [paying.id, asking.id, second.id], (page, rest)
    assert page.total_size == 3


asyncio.run(asyncio.wait_for(main(), 60))
