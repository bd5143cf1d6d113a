# The HTTP service. Its sandboxes are sibling containers, made through the engine's socket.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=alpine:3

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
# Linked statically, so that any runtime image will do.
RUN cargo rustc --release --locked --bin sandbook -- -C target-feature=+crt-static \
    && mkdir -p /empty/home /empty/workspace

FROM ${RUNTIME_IMAGE}
COPY --from=build /source/target/release/sandbook /usr/local/bin/sandbook
COPY --from=build --chown=10001:10001 /empty /data
USER 10001:10001
ENV HOME=/data/home SANDBOOK_LISTEN=0.0.0.0:3000
WORKDIR /data/workspace
EXPOSE 3000
HEALTHCHECK --interval=30s --timeout=6s --start-period=5s CMD ["/usr/local/bin/sandbook", "serve", "--check"]
ENTRYPOINT ["/usr/local/bin/sandbook"]
CMD ["serve"]
