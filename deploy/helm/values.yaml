# docs/deploy.md explains the chart.
image: muster:0.1.0
imagePullSecrets: []

# Where the project comes from: the first of these that is not empty, or else /project in the images.
project:
  # The folder as a gzipped tar in base64, up to 700 KiB before that:
  #   --set-file project.archive=<(git archive --format=tgz HEAD | base64)
  archive: ""
  # Only muster.toml.
  config: |
    # A project that needs no model and no key, to show that the deployment works.
    [agents.coordinator]
    description = "Tells the time"
    steps = [{ id = "time", tool = "clock.now" }]
    output = "{{ steps.time }}"

    [tools.clock]
    clock = {}

# The first token of every subject, which keeps apart the deployments that share a NATS.
namespace: muster

# For every coordinator and worker: settings that are not secret, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: {}

# A Secret of yours with `token`, `monitor-token`, `nats-coordinator` and a `nats-pool-NAME` for each pool. NATS
# passwords are a letter and then letters and digits. Without it, the chart makes them once, and keeps them.
existingSecret: ""

coordinator:
  replicas: 2
  # Secrets whose keys become variables: the models' keys, and each MUSTER_TOKEN_NAME.
  secrets: []
  env: {}
  drainSeconds: 60
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 4Gi }
  nodeSelector: {}
  tolerations: []

# A Deployment of workers for each entry, which can have any key of poolDefaults.
pools:
  default: {}

poolDefaults:
  # The pools that it serves. By default, the one with the entry's name.
  serves: []
  # By default, the chart's.
  image: ""
  # For a worker in code, such as [python, worker.py].
  command: []
  secrets: []
  env: {}
  slots: 64
  # Above the longest `timeout` of its write tools.
  drainSeconds: 60
  replicas: 2
  autoscaling:
    # `none` keeps `replicas`. `keda` follows the pool's demand. `hpa` follows CPU, and keeps at least one.
    type: none
    min: 0
    max: 10
    # How much of the slots, or of the requested CPU, to aim at.
    targetPercent: 75
    # How long a pool is idle before KEDA takes it to zero.
    idleSeconds: 300
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 2Gi }
  nodeSelector: {}
  tolerations: []

nats:
  # Three servers with TLS, a user for each pool, and every write synced.
  image: nats:2.15-alpine
  storage: 20Gi
  storageClass: ""
  # A Secret of yours with ca.crt, tls.crt and tls.key. Without it, the chart makes a private authority once.
  tlsSecret: ""
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 4Gi }
  nodeSelector: {}
  tolerations: []
  # Your own NATS instead. Each name is of a Secret with the key `url`, and of these what the server asks for:
  # ca.crt, tls.crt and tls.key, user.creds, user.nk.
  external:
    coordinatorSecret: ""
    # By pool.
    poolSecrets: {}
    # Which of those files the Secrets have.
    files: []

networkPolicy:
  enabled: true
  # Who may reach the API, besides the pods of this namespace. Add your ingress controller and Prometheus.
  apiFrom:
    - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: keda } }
