#!/usr/bin/env python3
"""A made-up help desk, whose exports take a while. Each job is a file in jobs/."""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

SECONDS = 10
MONTH = "2026-01"


def start(month: str) -> object:
    if month != MONTH:
        sys.exit(f"The help desk has tickets for {MONTH} only.")
    # A repeat of the call has the same key, and so finds the same job.
    job = Path("jobs", sha256(os.environ["IDEMPOTENCY_KEY"].encode()).hexdigest()[:8])
    job.parent.mkdir(exist_ok=True)
    if not job.exists():
        job.touch()
    return {"job": job.name}


def status(job: str) -> object:
    is_done = time.time() - Path("jobs", job).stat().st_mtime >= SECONDS
    return {"job": job, "state": "done" if is_done else "running"}


def download(job: str) -> object:
    shutil.copytree("exports", os.environ["MUSTER_OUTPUT_DIR"], dirs_exist_ok=True)
    return {"job": job}


if __name__ == "__main__":
    actions: dict[str, Callable[..., object]] = {"start": start, "status": status, "download": download}
    print(json.dumps(actions[sys.argv[1]](**json.load(sys.stdin))))
