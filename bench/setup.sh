#!/usr/bin/env bash
# Installs the runner, the scripted server and Restate into $BENCH_HOME.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${BENCH_HOME:=$HOME/.cache/agent-bench}"
cd "$BENCH_HOME"

[ -d venv ] || python3 -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check -r "$here/requirements.txt" "$here/../sdk/python"
cargo build --release --manifest-path "$here/rust/Cargo.toml" --target-dir target --features restate
# --ignore-scripts keeps the package's install-time analytics from running.
npm install --prefix restate --save-exact --ignore-scripts --no-audit --no-fund @restatedev/restate-server@1.8.1
