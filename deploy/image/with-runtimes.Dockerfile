# Muster with Node and Python, for MCP servers, the sandbox and workers in Python. From the root of the repository:
#   docker build -f deploy/image/with-runtimes.Dockerfile -t muster-runtimes:0.1.0 .
ARG MUSTER_IMAGE=muster:0.1.0
FROM node:26-trixie-slim AS node

FROM ${MUSTER_IMAGE}
USER root
COPY --from=node /usr/local /usr/local
COPY sdk/python /tmp/sdk
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libatomic1 python3 python3-venv \
    && python3 -m venv /opt/python \
    && /opt/python/bin/pip install --no-cache-dir /tmp/sdk uv \
    && rm -rf /var/lib/apt/lists/* /tmp/sdk
ENV PATH=/opt/python/bin:$PATH
USER 65532:65532
