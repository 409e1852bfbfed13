# From the project's root: docker build -f docker/Dockerfile -t driftfield .
FROM debian:bookworm-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends dpkg-dev file
WORKDIR /src
COPY . .
RUN ./dev build && cpack --config build/CPackConfig.cmake -B /packages

FROM debian:bookworm-slim
COPY --from=build /packages/*.deb /tmp/
RUN apt-get update \
 && apt-get install -y --no-install-recommends /tmp/*.deb \
 && rm -rf /tmp/*.deb /var/lib/apt/lists/* \
 && useradd --uid 10001 --no-create-home driftfield \
 && install -d -m 700 -o driftfield -g driftfield /var/lib/driftfield

# On this address driftd needs DRIFT_TOKEN, and either TLS or DRIFT_PLAINTEXT.
ENV DRIFT_LISTEN=0.0.0.0:50151 DRIFT_STORE=/var/lib/driftfield
USER 10001
VOLUME /var/lib/driftfield
EXPOSE 50151
HEALTHCHECK --interval=15s --timeout=10s CMD ["driftd", "--check"]
ENTRYPOINT ["driftd"]
