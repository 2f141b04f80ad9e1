# Muster on one host. docs/deploy.md explains it.
#
#   MUSTER_PROJECT=/path/to/project docker compose -f deploy/compose/compose.yaml up --detach
name: muster

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    setup: { condition: service_completed_successfully }

x-project: &project
  image: ${MUSTER_IMAGE:-muster:0.1.0}
  env_file:
    - { path: "${MUSTER_PROJECT:-./project}/.env", required: false }

x-project-folder: &project-folder
  { type: bind, source: "${MUSTER_PROJECT:-./project}", target: /project, read_only: true }

x-muster: &muster
  <<: [*confined, *project]
  # The image that `setup` builds.
  pull_policy: never
  read_only: true
  tmpfs: ["/tmp:exec"]
  stop_grace_period: 75s
  entrypoint: [tini, --, sh, -ac, '. /secrets/env && exec muster "$$@"', muster]

x-environment: &environment
  MUSTER_DRAIN_TIMEOUT: 60s
  MUSTER_WAIT_FOR_NATS: 5m
  OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
  # Prometheus reads them from the coordinator.
  OTEL_METRICS_EXPORTER: none

services:
  # Makes the passwords at the first start, and the NATS permissions at each.
  setup:
    <<: *project
    build: { context: ../.., dockerfile: deploy/image/Dockerfile }
    pull_policy: missing
    user: "0"
    network_mode: none
    entrypoint: [sh, /setup.sh, /secrets]
    volumes:
      - *project-folder
      - ./setup.sh:/setup.sh:ro
      - nats-secrets:/secrets/nats
      - coordinator-secrets:/secrets/coordinator
      - worker-secrets:/secrets/worker
      - prometheus-secrets:/secrets/prometheus
      - grafana-secrets:/secrets/grafana

  nats:
    <<: *confined
    image: nats:2.15-alpine
    entrypoint: [nats-server, --config, /etc/nats/nats.conf]
    command: []
    volumes:
      - ./nats.conf:/etc/nats/nats.conf:ro
      - nats-secrets:/etc/nats/secrets:ro
      - nats-data:/data

  coordinator:
    <<: *muster
    command: [coordinator]
    environment:
      <<: *environment
      MUSTER_LISTEN: 0.0.0.0:7420
      # So that `docker compose exec coordinator muster ...` finds the server.
      MUSTER_DATA_DIR: /tmp/muster
      MUSTER_NATS_MONITOR: http://nats:8222
    ports: ["127.0.0.1:7420:7420"]
    volumes: [*project-folder, "coordinator-secrets:/secrets:ro"]

  worker:
    <<: *muster
    command: [worker]
    environment: *environment
    scale: ${MUSTER_WORKERS:-2}
    volumes: [*project-folder, "worker-secrets:/secrets:ro"]

  collector:
    <<: *confined
    image: otel/opentelemetry-collector:0.135.0
    volumes: ["./collector.yaml:/etc/otelcol/config.yaml:ro"]

  jaeger:
    <<: *confined
    image: jaegertracing/jaeger:2.10.0
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus-secrets:/secrets:ro
      - prometheus-data:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.2.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/muster.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana:/etc/grafana/provisioning:ro
      - grafana-secrets:/secrets:ro
      - grafana-data:/var/lib/grafana

volumes:
  nats-data:
  prometheus-data:
  grafana-data:
  nats-secrets:
  coordinator-secrets:
  worker-secrets:
  prometheus-secrets:
  grafana-secrets:
