#!/usr/bin/env python3
"""A made-up airline. With --slow, a payment is taken at once and confirmed two minutes later."""

import json
import os
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

FLIGHTS = {"XA101": ("07:15", 240), "XA205": ("12:40", 180), "XA309": ("19:05", 210)}
bookings: dict[str, dict[str, object]] = {}


class Airline(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        route = dict(parse_qsl(urlsplit(self.path).query))
        self.reply(200, [{"flight": name, **route, "leaves": at, "usd": usd} for name, (at, usd) in FLIGHTS.items()])

    def do_POST(self) -> None:
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/bookings":
            self.book(order["flight"], order["passenger"])
        else:
            self.charge(order["booking"], order["usd"])

    def book(self, flight: str, passenger: str) -> None:
        if flight not in FLIGHTS:
            return self.reply(404, {"error": f"There is no flight {flight}."})
        booking = {"booking": new_id("B"), "flight": flight, "passenger": passenger, "usd": FLIGHTS[flight][1]}
        self.reply(200, bookings.setdefault(self.headers["Idempotency-Key"], booking))

    def charge(self, booking: str, usd: float) -> None:
        payment = {"receipt": new_id("R"), "booking": booking, "usd": usd}
        with open("payments.jsonl", "a") as ledger:
            print(json.dumps(payment), file=ledger)
        print(f"Charged ${usd} for {booking!r}", flush=True)
        if "--slow" in sys.argv:
            time.sleep(120)
        self.reply(200, payment)

    def reply(self, status: int, body: object) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


def new_id(letter: str) -> str:
    return f"{letter}-{uuid.uuid4().hex[:6]}"


server = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("AIRLINE_PORT", "9101"))), Airline)
print(f"The airline is ready on port {server.server_port}", flush=True)
server.serve_forever()
