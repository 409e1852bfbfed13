# DRIFT_TOKEN=... docker compose -f docker/compose.yaml up
services:
  driftd:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    image: driftfield
    environment:
      DRIFT_TOKEN: ${DRIFT_TOKEN:?set DRIFT_TOKEN to a long random string}
      DRIFT_READ_TOKEN: ${DRIFT_READ_TOKEN:-}
      DRIFT_LOG_FORMAT: json
      DRIFT_METRICS_LISTEN: 0.0.0.0:50152
      # Safe only while the ports below are on the host's loopback. To serve other machines, mount
      # a certificate and set DRIFT_TLS_CERT and DRIFT_TLS_KEY instead of this.
      DRIFT_PLAINTEXT: "true"
    ports:
      - 127.0.0.1:50151:50151
      - 127.0.0.1:50152:50152
    volumes:
      - store:/var/lib/driftfield
    mem_limit: 4g
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
    stop_grace_period: 30s # Longer than driftd's drain.

volumes:
  store:
