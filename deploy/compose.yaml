# docs/deployment.md has the steps.
name: alleyfix

x-service: &service
  image: alleyfix:cpu
  pull_policy: never # Geo builds it, once, for all four.
  user: "${ALLEYFIX_USER:?set it to the owner of deploy/secrets, as in ALLEYFIX_USER=$$(id -u):$$(id -g)}"
  environment: { ALLEYFIX_SECRETS: /secrets }
  volumes: ["./data:/data", "./secrets:/secrets:ro"]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 15s
  healthcheck: { test: [CMD, alleyfix, probe], interval: 10s, timeout: 8s, start_period: 5m }

services:
  geo:
    <<: *service
    build: { context: .., dockerfile: deploy/Dockerfile, target: cpu }
    command: [serve, --only=geo, --listen=0.0.0.0:50051, --metrics=0.0.0.0:9090, --store=/data/maps,
              --http=0.0.0.0:8051, --encoder-at=encoder:50051, --index-at=index:50051]
    env_file: [secrets/redis.env]
    networks: [default, cache]
    ports: ["50051:50051", "8051:8051"]
  encoder:
    <<: *service
    command: [serve, --only=encoder, --listen=0.0.0.0:50051, --metrics=0.0.0.0:9090, --store=/data/maps]
  index:
    <<: *service
    command: [serve, --only=index, --listen=0.0.0.0:50051, --metrics=0.0.0.0:9090, --store=/data/maps]
  ingest:
    <<: *service
    command: [serve, --only=ingest, --listen=0.0.0.0:50051, --metrics=0.0.0.0:9090, --store=/data/maps,
              --encoder-at=encoder:50051]
    ports: ["50054:50051"]
  redis:
    image: redis:7.4-alpine
    user: "999:999"
    command: [sh, -c, 'exec redis-server --save "" --maxmemory 256mb --maxmemory-policy allkeys-lru --requirepass "$$REDIS_PASSWORD"']
    env_file: [secrets/redis.env]
    networks: [cache]
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

networks:
  cache: { internal: true }
