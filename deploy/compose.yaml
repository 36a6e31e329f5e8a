# Three silos on PostgreSQL:  POSTGRES_PASSWORD=... docker compose -f deploy/compose.yaml up --build
name: granary

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up the database listens on a socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 1s
      retries: 60

  silo:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      GRANARY_STORE: postgres://postgres@postgres/postgres
      PGPASSWORD: ${POSTGRES_PASSWORD}
    depends_on:
      postgres:
        condition: service_healthy
    deploy:
      replicas: 3
    ports:
      - 127.0.0.1::8080 # docker compose port silo 8080
    stop_grace_period: 60s
    restart: unless-stopped

volumes:
  data:
