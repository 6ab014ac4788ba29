# A server and its Redis on one machine. See docs/operations.md.
#
#   printf 'KNI_API_KEY=%s\nREDIS_PASSWORD=%s\n' $(openssl rand -hex 20) $(openssl rand -hex 20) >.env
#   docker compose --profile demo up --build
name: kni

x-store: &store redis://:${REDIS_PASSWORD:?set it in .env, to letters and digits}@redis:6379/0

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-kni: &kni
  <<: *confined
  # A volume and not a tmpfs, so that releases mapped from it can leave memory.
  volumes: [/tmp]
  depends_on:
    redis: {condition: service_healthy}

services:
  kni:
    <<: *kni
    build: {context: ., target: cpu}
    command: [serve, "--host=::", --port=8000]
    environment:
      KNI_STORE: *store
      KNI_API_KEY: ${KNI_API_KEY:?set it in .env}
      KNI_READ_KEY: ${KNI_READ_KEY:-}
      KNI_WORKERS: ${KNI_WORKERS:-1}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://localhost:8000/healthz")
      interval: 10s
    stop_grace_period: 30s
    restart: unless-stopped

  redis:
    <<: *confined
    image: docker.io/library/redis:8
    user: redis
    entrypoint: [redis-server]
    command: [
      --port, "6379",
      --requirepass, "${REDIS_PASSWORD}",
      --dir, /data,
      --appendonly, "yes",
      --save, "",
      --maxmemory, "${REDIS_MAXMEMORY:-1gb}",
      --maxmemory-policy, noeviction
    ]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: [redis:/data]
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 2s
      start_period: 5m
    stop_grace_period: 60s
    restart: unless-stopped

  # Publishes a synthetic shop if no release is live, and exits.
  demo:
    <<: *kni
    profiles: [demo]
    build: {context: ., target: train}
    command: [demo]
    environment:
      KNI_DEMO_PUBLISH_TO: *store

volumes:
  redis:
