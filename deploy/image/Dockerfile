# From the root of the repository: docker build -f deploy/image/Dockerfile -t muster:0.1.0 .
FROM rust:1.100-slim-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked && install --strip target/release/muster /muster

# It keeps a shell, since command tools are often scripts.
FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --user-group --no-create-home --home-dir /tmp muster
COPY --from=build /muster /usr/local/bin/muster
USER 65532:65532
ENV HOME=/tmp
WORKDIR /project
EXPOSE 7420
# tini reaps what tools leave behind.
ENTRYPOINT ["tini", "--", "muster"]
