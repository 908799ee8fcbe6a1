# A worker: a task's own image, with one harness and agentcore added. Build it from the repository's root:
#
#   podman build -f crates/worker/Dockerfile --build-arg TASK_IMAGE=my-task --build-arg AGENT=codex -t my-task-codex .

ARG TASK_IMAGE
ARG NODE_IMAGE=docker.io/library/node:24-bookworm
ARG RUST_IMAGE=docker.io/library/rust:1.95-bookworm
# Any image with a static /usr/bin/agentcore can take the place of the stage that compiles it.
ARG BINARY_IMAGE=compiled

FROM ${RUST_IMAGE} AS compiled
WORKDIR /src
COPY . .
# Static, so that it asks nothing of the task's image. Naming the target keeps the flag from build scripts.
RUN target="$(rustc --print host-tuple)" \
 && RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --package agentcore-cli --target "$target" \
 && cp "target/$target/release/agentcore" /usr/bin/agentcore

FROM ${BINARY_IMAGE} AS binary

FROM ${NODE_IMAGE} AS harness
ARG AGENT
ARG VERSION=latest
# Any value keeps a private Node for MCP servers, also when the agent does not run on it.
ARG WITH_NODE=
COPY --from=binary /usr/bin/agentcore /usr/local/bin/agentcore
RUN agentcore worker install ${WITH_NODE:+--with-node} -- "${AGENT:?give --build-arg AGENT=NAME}" "$VERSION"

FROM ${TASK_IMAGE}
USER 0
COPY --from=binary /usr/bin/agentcore /usr/local/bin/agentcore
COPY --from=harness /opt/agentcore /opt/agentcore
RUN ["/usr/local/bin/agentcore", "worker", "check"]
ENTRYPOINT ["/usr/local/bin/agentcore"]
CMD ["worker"]
