#!/usr/bin/env python3
"""A search engine with three made-up pages, and a mail server that delivers to the folder outbox/."""

import json
import os
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qs, urlsplit

PAGES = {
    "keynote": "The ExampleConf keynote starts on 12 May 2031 at 09:30, Tokyo time.",
    "tickets": "ExampleConf tickets cost $120, and the stream is free.",
    "venue": "The ExampleConf venue is Hall 4, next to the harbour.",
}


def words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


class Search(BaseHTTPRequestHandler):
    """Answers as SearXNG does."""

    def do_GET(self) -> None:
        wanted = words(parse_qs(urlsplit(self.path).query).get("q", [""])[0])
        shared = {name: len(wanted & words(text)) for name, text in PAGES.items()}
        found = [name for name in sorted(PAGES, key=lambda name: -shared[name]) if shared[name]]
        results = [{"title": name, "url": f"https://conf.example.com/{name}", "content": PAGES[name]} for name in found]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"results": results}).encode())


class Mail(StreamRequestHandler):
    """Speaks just enough SMTP."""

    def handle(self) -> None:
        self.wfile.write(b"220 localhost\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"QUIT"):
                self.wfile.write(b"221 Bye\r\n")
                return
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 Go on\r\n")
                self.deliver()
            self.wfile.write(b"250 OK\r\n")

    def deliver(self) -> None:
        message = b""
        for line in self.rfile:
            if line == b".\r\n":
                Path("outbox").mkdir(exist_ok=True)
                Path(f"outbox/{time.time_ns()}.eml").write_bytes(message)
                return
            message += line.removeprefix(b".")


ThreadingTCPServer.allow_reuse_address = True
mail = ThreadingTCPServer(("127.0.0.1", int(os.environ.get("MAIL_PORT", "9103"))), Mail)
search = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("SEARCH_PORT", "9102"))), Search)
threading.Thread(target=mail.serve_forever, daemon=True).start()
print("Search and mail are ready", flush=True)
search.serve_forever()
