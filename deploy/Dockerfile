# From the root of the module:  docker build -f deploy/Dockerfile -t granary-service .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG PACKAGE=./examples/service
RUN CGO_ENABLED=0 go build -trimpath -o /out/service "$PACKAGE" && \
    CGO_ENABLED=0 go build -trimpath -o /out/granary github.com/granary/granary/cmd/granary

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /bin/
USER 65532:65532
ENV PATH=/bin GRANARY_LISTEN=:4100 HTTP_LISTEN=:8080
EXPOSE 4100 8080
# Without a shell in between, SIGTERM reaches the silo.
ENTRYPOINT ["/bin/service"]
