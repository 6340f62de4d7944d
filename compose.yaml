# Sayso with PostgreSQL, Redis, and a sidecar that has no network and no secrets.
# See docs/how-to/go-to-production.md.
#   SAYSO_FOLDER       the folder that holds sayso.toml, .env and the plugins
#   POSTGRES_PASSWORD  letters and digits, since it goes into a URL
name: sayso

x-confined: &confined
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  DATABASE_URL: postgresql://sayso:${POSTGRES_PASSWORD:?choose a password for the database}@postgres/sayso
  REDIS_URL: redis://redis:6379/0
  SAYSO_SANDBOX_URL: unix:///run/sayso/sandbox.sock
  SAYSO_HOST: 0.0.0.0
  PORT: "3000"

x-configuration: &configuration
  type: bind
  source: ${SAYSO_FOLDER:?name the folder that holds sayso.toml}
  target: /config
  read_only: true

services:
  migrate:
    <<: *confined
    command: [migrate]
    environment: *environment
    volumes: [*configuration]
    networks: [data]
    depends_on:
      postgres: { condition: service_healthy }

  bot:
    <<: *confined
    command: [bot]
    restart: unless-stopped
    environment: *environment
    volumes: [*configuration]
    networks: [data, outside]
    # Socket Mode needs no port. For signed HTTP, put a proxy with TLS in front of this one.
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:3000/healthz')"]
      start_period: 30s
    depends_on:
      migrate: { condition: service_completed_successfully }
      redis: { condition: service_healthy }

  worker:
    <<: *confined
    command: [worker]
    restart: unless-stopped
    stop_grace_period: 30s
    environment: *environment
    volumes: [*configuration, "socket:/run/sayso"]
    tmpfs: [/tmp, "/home/sayso:uid=1000,gid=1000,exec"] # MCP servers keep caches there.
    networks: [data, outside]
    depends_on:
      migrate: { condition: service_completed_successfully }
      redis: { condition: service_healthy }
      sandbox: { condition: service_started }

  api: # Add [api] to sayso.toml, and start it with `--profile api`.
    <<: *confined
    profiles: [api]
    command: [api]
    restart: unless-stopped
    environment:
      <<: *environment
      SAYSO_API_LISTEN: 0.0.0.0:8800
    volumes: [*configuration]
    networks: [data, outside]
    # For callers on other machines, put a proxy with TLS in front of this port.
    ports: ["127.0.0.1:8800:8800"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8800/healthz')"]
      start_period: 30s
    depends_on:
      migrate: { condition: service_completed_successfully }
      redis: { condition: service_healthy }

  sandbox:
    <<: *confined
    command: [sandbox, --listen, "unix:///run/sayso/sandbox.sock"]
    restart: unless-stopped
    network_mode: none
    volumes: ["socket:/run/sayso"]
    pids_limit: 512

  postgres:
    image: postgres:17
    restart: unless-stopped
    user: postgres
    environment:
      POSTGRES_USER: sayso
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=sayso]
      interval: 5s
      start_period: 30s

  redis:
    image: redis:8
    restart: unless-stopped
    user: redis
    command: [redis-server, --save, "10", "1"] # By what it remembers, Sayso notices a restored database.
    volumes: ["redis:/data"]
    networks: [data]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

networks:
  data: { internal: true }
  outside: {}

volumes:
  database: {}
  redis: {}
  socket: {}
