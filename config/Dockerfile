# From the project's root: docker build --file config/Dockerfile --tag thallo .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package thallo

FROM debian:bookworm-slim
# For HTTPS and TLS, and for the zones of schedules.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10001 --group 10001 --mode 0700 /var/lib/thallo /var/lib/thallo/plugins /var/cache/thallo
COPY --from=build /source/target/release/thallo /usr/local/bin/thallo
COPY --chown=10001:10001 config/container.toml /etc/thallo/thallo.toml
ENV THALLO_CONFIG=/etc/thallo/thallo.toml
USER 10001:10001
WORKDIR /var/lib/thallo
VOLUME /var/lib/thallo
EXPOSE 7420
ENTRYPOINT ["thallo"]
CMD ["run"]
