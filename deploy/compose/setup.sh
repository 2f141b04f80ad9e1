#!/bin/sh
# Fills a folder for each service with the secrets of that service alone. Those that exist are kept.
set -eu
secrets=$1

keep() {
    [ -s "$secrets/$1" ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$secrets/$1"
    cat "$secrets/$1"
}

coordinator=$(keep coordinator/password) worker=$(keep worker/password)
keep grafana/password >/dev/null

cat >"$secrets/coordinator/env" <<END
MUSTER_NATS=nats://coordinator:$coordinator@nats:4222
MUSTER_TOKEN=$(keep coordinator/token)
MUSTER_TOKEN_MONITOR=$(keep prometheus/token)
END
echo "MUSTER_NATS=nats://worker:$worker@nats:4222" >"$secrets/worker/env"

coordinator_rights=$(muster permissions) worker_rights=$(muster permissions --all-pools)
cat >"$secrets/nats/users.conf" <<END
users: [
  { user: coordinator, password: "$coordinator", permissions: $coordinator_rights }
  { user: worker, password: "$worker", permissions: $worker_rights }
]
END
