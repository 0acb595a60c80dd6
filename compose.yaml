# The shared set-up on one machine. docs/reference/deployment.md explains it.
name: omnigent

x-omnigent: &omnigent
  build: .
  restart: unless-stopped
  env_file: .env # Model keys, and any setting of docs/reference/settings.md.
  environment:
    DATABASE_URL: postgresql://omnigent:${POSTGRES_PASSWORD:?set it in .env}@postgres/omnigent
    REDIS_URL: redis://redis:6379/0
    OMNIGENT_LOG_JSON: "true"
  volumes:
    - data:/data
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }
  stop_grace_period: 35s # Longer than OMNIGENT_DRAIN_SECONDS.
  cap_drop: [ALL]
  # Docker's default profiles forbid the namespaces that bubblewrap makes.
  security_opt: [seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

services:
  web:
    <<: *omnigent
    command: [serve, --host, 0.0.0.0, --no-runner]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:8000/ready")
      interval: 10s
      start_period: 60s

  runner:
    <<: *omnigent
    command: [runner]
    deploy: { replicas: 3 }

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: omnigent
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, omnigent]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""] # It holds nothing that must be kept.
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

volumes:
  data:
  postgres:
