"""An SMTP server on loopback: server.py FOLDER starttls|implicit|none PASSWORD.

It prints its port, writes its authority's certificate and the mails that it takes to FOLDER, and ends with its stdin.
The user in a recipient's address says how it misbehaves.
"""

import asyncio
import email
import email.policy
import json
import ssl
import sys
from pathlib import Path

import trustme
from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

FOLDER, TLS, PASSWORD = Path(sys.argv[1]), sys.argv[2], sys.argv[3]


class Handler:
    async def handle_RCPT(self, server: SMTP, session: Session, envelope: Envelope, address: str, _: list[str]) -> str:
        user = address.split("@")[0]
        if user == "early-hangup":
            server.transport.abort()
        envelope.rcpt_tos.append(address)
        return {"unknown": "550 No such user", "busy": "451 Try later"}.get(user, "250 OK")

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        user = envelope.rcpt_tos[0].split("@")[0]
        if user == "spam":
            return "554 Looks like spam"
        message = email.message_from_string(envelope.content.decode(), policy=email.policy.default)
        mail = {
            "from": envelope.mail_from,
            "to": envelope.rcpt_tos,
            "encrypted": server.transport.get_extra_info("ssl_object") is not None,
            "signed_in": bool(session.authenticated),
            "headers": {name.lower(): str(value) for name, value in message.items()},
            "parts": [
                [part.get_content_type(), part.get_filename(), list(part.get_payload(decode=True))]
                if part.is_attachment()
                else [part.get_content_type(), part.get_payload(decode=True).decode().rstrip()]
                for part in message.walk()
                if not part.is_multipart()
            ],
        }
        with (FOLDER / "mails.jsonl").open("a") as mails:
            print(json.dumps(mail), file=mails)
        if user == "hangup":
            server.transport.abort()
        if user == "stall":
            await asyncio.Event().wait()
        return "250 OK"


def check(server: SMTP, session: Session, envelope: Envelope, mechanism: str, login: LoginPassword) -> AuthResult:
    if login.password.decode() == PASSWORD:
        return AuthResult(success=True)
    return AuthResult(success=False, handled=False, message=f"535 {login.password.decode()} is wrong")


async def main() -> None:
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(FOLDER / "ca.pem")

    def protocol() -> SMTP:
        return SMTP(
            Handler(),
            hostname="localhost",
            tls_context=context if TLS == "starttls" else None,
            authenticator=check,
            auth_require_tls=False,
            enable_SMTPUTF8=True,
        )

    loop = asyncio.get_running_loop()
    server = await loop.create_server(protocol, "127.0.0.1", 0, ssl=context if TLS == "implicit" else None)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


asyncio.run(main())
