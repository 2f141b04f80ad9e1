#!/usr/bin/env python3
"""Lists, moves and deletes the mail of a Maildir. The arguments are JSON on stdin, and the result is JSON on stdout."""

import json
import sys
from collections.abc import Callable
from email import policy
from email.parser import BytesHeaderParser
from email.utils import parseaddr
from pathlib import Path


def messages_in(maildir: str, folder: str = "") -> dict[str, Path]:
    """By key: the part of a file's name that stays the same when a mail program marks it as read."""
    root = Path(maildir).expanduser()
    if not (root / "new").is_dir():
        sys.exit(f"{maildir} is not a Maildir: it has no folder new/")
    place = root / f".{folder}" if folder else root
    paths = sorted([*place.glob("new/[!.]*"), *place.glob("cur/[!.]*")])
    return {path.name.partition(":")[0]: path for path in paths}


def describe(key: str, path: Path) -> dict[str, object]:
    with path.open("rb") as file:
        headers = {name.lower(): value for name, value in BytesHeaderParser().parse(file).raw_items()}

    def text(name: str) -> str:
        # Read as free text, since the parsers of addresses raise errors on what spammers write.
        return str(policy.default.header_fetch_parse("subject", headers.get(name, "")))

    return {
        "key": key,
        "from": parseaddr(headers.get("from", ""))[1].encode(errors="replace").decode().lower(),
        "subject": text("subject"),
        "list": text("list-id"),
        "flagged_as_spam": text("x-spam-flag").strip().upper() == "YES",
    }


def list_mail(maildir: str, folder: str = "") -> object:
    return [describe(key, path) for key, path in messages_in(maildir, folder).items()]


def move(maildir: str, moves: list[dict[str, str]]) -> object:
    inbox = messages_in(maildir)
    found = [(inbox[move["key"]], move["folder"]) for move in moves if move["key"] in inbox]
    for path, folder in found:
        target = path.parent.parent / f".{folder}"
        for part in ("cur", "new", "tmp"):
            (target / part).mkdir(mode=0o700, parents=True, exist_ok=True)
        path.rename(target / path.parent.name / path.name)
    return {"moved": len(found)}


def delete(maildir: str, messages: list[dict[str, str]]) -> object:
    junk = messages_in(maildir, "Junk")
    found = [junk[message["key"]] for message in messages if message["key"] in junk]
    for path in found:
        path.unlink()
    return {"deleted": len(found)}


if __name__ == "__main__":
    actions: dict[str, Callable[..., object]] = {"list": list_mail, "move": move, "delete": delete}
    print(json.dumps(actions[sys.argv[1]](**json.load(sys.stdin))))
