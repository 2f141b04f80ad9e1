"""The variables that the `muster` command reads, and the data folder of a local `muster up`."""

import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ._errors import StartError

SLOTS = range(1, 65_537)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def variable(name: str, default: str = "") -> str:
    return os.environ.get(name) or default


def is_name(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) is not None


def read_local(name: str, otherwise: str) -> str:
    folder = Path(variable("MUSTER_DATA_DIR") or Path(variable("MUSTER_CONFIG")).parent / ".muster")
    try:
        return (folder / name).read_text().strip()
    except OSError as cause:
        advice = f"start `muster up` here, or set MUSTER_DATA_DIR or {otherwise}"
        raise StartError(f"Cannot read {folder / name} ({cause.strerror}): {advice}.") from None


def _local_nats() -> str:
    password, port = read_local("nats/password", "MUSTER_NATS"), read_local("nats/port", "MUSTER_NATS")
    return f"nats://muster:{password}@127.0.0.1:{port}"


def nats_security() -> dict[str, Any]:
    """The NATS client's options for the files that the variables name."""
    ca, cert, key, creds, nkey = (variable(f"MUSTER_NATS_{name}") for name in ("CA", "CERT", "KEY", "CREDS", "NKEY"))
    if bool(cert) != bool(key):
        raise StartError("Set both MUSTER_NATS_CERT and MUSTER_NATS_KEY, or neither.")
    options: dict[str, Any] = {"user_credentials": creds or None}
    try:
        texts = {path: Path(path).read_text() for path in (ca, cert, key, creds, nkey) if path}
        if ca or cert:
            options["tls"] = ssl.create_default_context(cafile=ca or None)
        if cert:
            options["tls"].load_cert_chain(cert, key)
    except OSError as cause:
        raise StartError(f"Cannot use the files for NATS: {cause}.") from None
    if nkey:
        seed = re.search(r"\bSU[A-Z2-7]+", texts[nkey])
        if not seed:
            raise StartError(f"{nkey} holds no user's NKey seed, which begins with SU.")
        options["nkeys_seed_str"] = seed[0]
    return options


@dataclass(frozen=True)
class Settings:
    nats: str = field(repr=False)
    namespace: str
    slots: int
    drain_timeout: float

    @staticmethod
    def from_environment() -> "Settings":
        namespace, slots = variable("MUSTER_NAMESPACE", "muster"), variable("MUSTER_SLOTS", "32")
        drain, part = variable("MUSTER_DRAIN_TIMEOUT", "30s"), r"([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h) ?"
        if not is_name(namespace):
            raise StartError("MUSTER_NAMESPACE takes up to 64 letters, digits, `_` and `-`.")
        if not slots.isdecimal() or int(slots) not in SLOTS:
            raise StartError("MUSTER_SLOTS must be a number from 1 to 65536.")
        if not re.fullmatch(f"({part})+", drain):
            raise StartError("MUSTER_DRAIN_TIMEOUT must be a duration such as 30s.")
        seconds = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(part, drain))
        return Settings(variable("MUSTER_NATS") or _local_nats(), namespace, int(slots), seconds)
