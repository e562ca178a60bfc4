FROM rust:1.95-slim-bookworm AS build
# `etcd` adds `gateway --etcd` and `join`.
ARG FEATURES=
# hadolint ignore=DL3008
RUN [ -z "$FEATURES" ] || { apt-get update \
    && apt-get install --yes --no-install-recommends protobuf-compiler libprotobuf-dev \
    && rm -rf /var/lib/apt/lists/*; }
WORKDIR /src
COPY . .
ARG PROFILE=release
RUN cargo install --locked --path . --profile "$PROFILE" --features "$FEATURES" --root /out

FROM debian:bookworm-slim
# Debian keeps only the latest version of a package, so a pin would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 --shell /bin/bash agent
COPY --from=build /out/bin/agenthost /usr/local/bin/agenthost

USER 1000:1000
WORKDIR /home/agent
# The variable holds the path of the token, not the token.
# hadolint ignore=DL3064
ENV HOME=/home/agent \
    SHELL=/bin/bash \
    LANG=C.UTF-8 \
    AGENTHOST_SOCKET=/home/agent/.agenthost/host.sock \
    AGENTHOST_STATE_DIR=/home/agent/.agenthost \
    AGENTHOST_TOKEN_FILE=/home/agent/.agenthost/token
EXPOSE 7447
HEALTHCHECK --interval=30s --timeout=5s --start-period=5s CMD ["agenthost", "status"]
# tini reaps what agents orphan and passes signals on. As a subreaper it does so even when it is not pid 1.
ENTRYPOINT ["tini", "-s", "--", "agenthost", "serve", "--listen", "0.0.0.0:7447"]
# With no arguments the host refuses to start: the operator passes --tls-cert and --tls-key, or --allow-plaintext.
CMD []
