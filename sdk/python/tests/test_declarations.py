"""What the decorators make of a function, and what they refuse."""

import asyncio
import json
import unittest
from datetime import date
from typing import Literal

from muster import Worker
from muster import _wire_pb2 as wire
from muster._service import Execution
from opentelemetry.trace import INVALID_SPAN
from pydantic import BaseModel, Field


class Place(BaseModel):
    city: str


def declare(function):
    worker = Worker()
    worker.tool(name="tool")(function)
    return worker._services["tool-tool"]


def perform(function, **arguments):
    work = wire.Ruling(tool=wire.ToolWork(arguments=json.dumps(arguments)))
    loop = asyncio.new_event_loop()
    try:
        return declare(function).perform(work, Execution(loop), INVALID_SPAN)
    finally:
        loop.close()


class Declarations(unittest.TestCase):
    def test_arguments_arrive_as_their_types_under_any_name(self):
        def book(schema: Place, _on: "date", seat: Literal["aisle", "window"] = Field("aisle", description="Where")):
            return [schema.city, _on.year, seat]

        [offered] = json.loads(declare(book).offer())["tools"]
        self.assertEqual(offered["parameters"]["required"], ["schema", "_on"])
        self.assertEqual(offered["parameters"]["properties"]["seat"]["description"], "Where")
        self.assertIsNone(offered["returns"])
        self.assertEqual(perform(book, schema={"city": "Oslo"}, _on="2030-01-31").output.text, '["Oslo",2030,"aisle"]')
        refused = perform(book, schema={"city": "Oslo"}, _on="soon").failure
        self.assertEqual(refused.kind, wire.FAILURE_KIND_PERMANENT)
        self.assertIn("The arguments do not fit: _on:", refused.message)

    def test_whatever_goes_wrong_after_the_start_may_have_acted(self):
        def leave():
            raise SystemExit

        for function in (leave, lambda: object(), lambda: "\ud800", lambda: Place.model_validate({})):
            with self.assertLogs("muster", "ERROR"):
                self.assertEqual(perform(function).failure.kind, wire.FAILURE_KIND_UNCERTAIN)
        huge = perform(lambda: "x" * ((64 << 20) + 1)).failure
        self.assertEqual((huge.kind, "over 64 MiB" in huge.message), (wire.FAILURE_KIND_UNCERTAIN, True))

    def test_a_wrong_declaration_is_refused_at_once(self):
        def many(*names: str): ...

        def fine(): ...

        for function in (many, lambda untyped: None):
            self.assertRaisesRegex(TypeError, "needs a type", declare, function)
        for options in ({"name": "a.b"}, {"name": "x" * 60}, {"slots": 0}, {"timeout": 0}, {"effect": "safe"}):
            self.assertRaises(ValueError, Worker().tool(**options), fine)
        worker = Worker()
        worker.tool(fine)
        self.assertRaisesRegex(ValueError, "added twice", worker.tool, fine)


if __name__ == "__main__":
    unittest.main()
