# Settings come from .env: see .env.example.
services:
  sandbook:
    build:
      context: .
      args:
        BUILD_IMAGE: ${BUILD_IMAGE:-rust:1.95-bookworm}
        RUNTIME_IMAGE: ${RUNTIME_IMAGE:-alpine:3}
    ports:
      # Loopback only, because no key is required until HTTP_API_KEY is set.
      - 127.0.0.1:${PORT:-3000}:3000
    environment:
      DISABLE_AUTH: ${DISABLE_AUTH:-true}
      HTTP_API_KEY: ${HTTP_API_KEY:-}
      RUST_LOG: ${RUST_LOG:-}
      SANDBOOK_IMAGE: ${SANDBOOK_IMAGE:-python:3.12-slim}
      DOCKER_HOST: unix:///var/run/docker.sock
    volumes:
      # Whoever controls this socket controls the host.
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - data:/data
    group_add:
      - "${DOCKER_GID:-0}"
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    init: true
    restart: unless-stopped

volumes:
  data:
