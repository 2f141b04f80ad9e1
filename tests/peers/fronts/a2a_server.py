"""An agent on the official A2A server. It asks for a city, and answers once the file `go` exists."""

import asyncio
import sys
from pathlib import Path

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette


class Forecaster(AgentExecutor):
    async def execute(self, context, queue):
        task = context.current_task
        if not task:
            task = new_task_from_user_message(context.message)
            print("started", context.get_user_input(), flush=True)
            await queue.enqueue_event(task)
        updater = TaskUpdater(queue, task.id, task.context_id)
        if context.get_user_input() == "Forecast":
            return await updater.requires_input(updater.new_agent_message([new_text_part("Which city?")]))
        await updater.start_work()
        print("working", flush=True)
        while not Path("go").exists():
            await asyncio.sleep(0.05)
        await updater.add_artifact([new_text_part(f"Sun in {context.get_user_input()}")])
        await updater.complete()

    async def cancel(self, context, queue):
        print("cancelled", flush=True)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


port = int(sys.argv[1])
card = AgentCard(
    name="forecaster",
    description="Tells the weather",
    version="1",
    supported_interfaces=[
        AgentInterface(url=f"http://127.0.0.1:{port}/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
    ],
    capabilities=AgentCapabilities(streaming=False),
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[AgentSkill(id="weather", name="weather", description="Tells the weather", tags=["weather"])],
)
handler = DefaultRequestHandler(Forecaster(), InMemoryTaskStore(), card)
app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/rpc")])
uvicorn.run(app, host="127.0.0.1", port=port, access_log=False)
