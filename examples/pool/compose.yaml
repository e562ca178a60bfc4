# A pool on one machine: etcd, three hosts and two gateways. docs/gateway.md explains it.
#
#   export POOL_TOKEN=$(openssl rand -hex 32) GATEWAY_TOKEN=$(openssl rand -hex 32)
#   docker compose -f examples/pool/compose.yaml up --build
#
# Nothing here has TLS, so only the gateways are published, and only on loopback.
name: agenthost-pool

x-agenthost: &agenthost
  build:
    context: ../..
    args:
      FEATURES: etcd
  restart: unless-stopped

x-host: &host
  <<: *agenthost
  command: [--allow-plaintext]
  environment:
    AGENTHOST_TOKEN_FILE: /run/secrets/pool-token
  secrets: [pool-token]

x-join: &join
  <<: *agenthost
  entrypoint: [tini, --, agenthost, join, "--etcd=http://etcd:2379"]
  environment:
    AGENTHOST_TOKEN_FILE: /run/secrets/pool-token
  secrets: [pool-token]
  healthcheck:
    disable: true

x-gateway: &gateway
  <<: *agenthost
  entrypoint: [tini, --, agenthost, gateway, "--etcd=http://etcd:2379"]
  command: ["--listen=0.0.0.0:7447", --allow-plaintext]
  environment:
    AGENTHOST_CONFIG: /etc/agenthost/gateway.toml
    AGENTHOST_TOKEN_FILE: /run/secrets/gateway-token
  configs:
    - source: gateway
      target: /etc/agenthost/gateway.toml
  secrets: [pool-token, gateway-token]

services:
  etcd:
    image: quay.io/coreos/etcd:v3.4.16
    command:
      - etcd
      - --data-dir=/data
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
    volumes: ["etcd:/data"]
    restart: unless-stopped

  host-a:
    <<: *host
    volumes: ["home-a:/home/agent"]
  join-a:
    <<: *join
    command: [a, "--host=http://host-a:7447", "--advertise=http://host-a:7447"]

  host-b:
    <<: *host
    volumes: ["home-b:/home/agent"]
  join-b:
    <<: *join
    command: [b, "--host=http://host-b:7447", "--advertise=http://host-b:7447"]

  host-c:
    <<: *host
    volumes: ["home-c:/home/agent"]
  join-c:
    <<: *join
    command: [c, "--host=http://host-c:7447", "--advertise=http://host-c:7447"]

  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:7447:7447"]
  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:7448:7447"]

configs:
  gateway:
    content: |
      [gateway]
      token_file = "/run/secrets/pool-token"

secrets:
  # What gateways show to hosts.
  pool-token:
    environment: POOL_TOKEN
  # What clients show to gateways.
  gateway-token:
    environment: GATEWAY_TOKEN

volumes:
  etcd:
  home-a:
  home-b:
  home-c:
