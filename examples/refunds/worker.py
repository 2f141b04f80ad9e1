#!/usr/bin/env python3
"""The shipping agent, and the tools of a made-up shop. Each refund is a file in refunded/."""

import json
import re
from pathlib import Path
from typing import Any

from muster import Call, Failed, ToolCall, Turn, Worker

SHOP = json.loads(Path("shop.json").read_text())
worker = Worker()


def look_up(kind: str, name: str) -> Any:
    if name not in SHOP[kind]:
        raise Failed(f"{name} is not among the {kind}.")
    return SHOP[kind][name]


@worker.agent
def shipping(turn: Turn) -> ToolCall | str:
    order = re.search(r"A-\d+", turn.task)
    if not order:
        return "I need the order's id."
    if not turn.results:
        return ToolCall("find_order", {"order": order[0]})
    found = turn.results[0]
    return found.text if found.is_error else f"Order {order[0]} is {json.loads(found.text)['parcel']}."


@worker.tool
def find_order(order: str) -> Any:
    """Gives an order's item, price and parcel"""
    return look_up("orders", order)


@worker.tool
def read_ticket(ticket: str) -> Any:
    """Gives what the customer wrote, the order's id, and what it cost"""
    found = look_up("tickets", ticket)
    return {**found, "paid_usd": look_up("orders", found["order"])["usd"]}


@worker.tool
def refund(order: str, usd: float, call: Call) -> str:
    """Pays money back for an order. An order can be refunded only once"""
    paid = look_up("orders", order)["usd"]
    if not 0 < usd <= paid:
        raise Failed(f"A refund must be above $0, and at most the ${paid} that was paid.")
    # A guard sees one call, and not those that run beside it, so the shop itself refuses a second refund.
    record, entry = Path(f"refunded/{order}.json"), json.dumps({"usd": usd, "key": call.idempotency_key}) + "\n"
    record.parent.mkdir(exist_ok=True)
    try:
        with record.open("x") as file:
            file.write(entry)
    except FileExistsError:
        if record.read_text() != entry:
            raise Failed(f"{order} has been refunded already.") from None
    return f"Refunded ${usd:.2f} for {order}."


worker.run()
