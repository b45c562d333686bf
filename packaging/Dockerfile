# From the top of a checkout: docker build -f packaging/Dockerfile -t vrproxy .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed

FROM debian:bookworm-slim
COPY --from=build /installed/bin/vrproxy /usr/local/bin/vrproxy
USER 65534:65534
ENTRYPOINT ["vrproxy"]
CMD ["serve", "--config", "/etc/vrproxy/vrproxy.toml"]
