# Two replicas on one PostgreSQL store, at 127.0.0.1:50151 and 127.0.0.1:50161.
# DRIFT_TOKEN=... PGPASSWORD=... docker compose -f docker/compose.replicas.yaml up
name: driftfield-replicas

x-replica: &replica
  image: driftfield
  depends_on:
    postgres:
      condition: service_healthy
  environment:
    DRIFT_STORE: postgresql://driftfield@postgres/driftfield
    PGPASSWORD: ${PGPASSWORD:?set PGPASSWORD to a long random string}
    DRIFT_TOKEN: ${DRIFT_TOKEN:?set DRIFT_TOKEN to a long random string}
    DRIFT_READ_TOKEN: ${DRIFT_READ_TOKEN:-}
    DRIFT_SCRATCH: /var/lib/driftfield # The image's volume, which is the only writable directory.
    DRIFT_LOG_FORMAT: json
    # Safe only while the ports below are on the host's loopback. To serve other machines, mount a
    # certificate and set DRIFT_TLS_CERT and DRIFT_TLS_KEY instead of this.
    DRIFT_PLAINTEXT: "true"
  mem_limit: 4g
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 30s # Longer than driftd's drain.

services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: driftfield
      POSTGRES_DB: driftfield
      POSTGRES_PASSWORD: ${PGPASSWORD:?set PGPASSWORD to a long random string}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # By TCP, since the image's temporary server during initialization has only a Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=driftfield]
      interval: 2s
      retries: 30
    restart: unless-stopped

  driftd-1:
    <<: *replica
    build:
      context: ..
      dockerfile: docker/Dockerfile
    ports:
      - 127.0.0.1:50151:50151

  driftd-2:
    <<: *replica
    pull_policy: never # driftd-1 builds the image.
    ports:
      - 127.0.0.1:50161:50151

volumes:
  database:
