# Any image with glibc, libudev, and Python 3.11 or later with venv will do. NVIDIA's library does not load on musl.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
# For a mirror, or for a folder of wheels.
ARG PIP_INDEX_URL
ARG PIP_NO_INDEX
ARG PIP_FIND_LINKS
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY requirements.lock ./
# pip stays outside the environment that is shipped. It compiles the bytecode, which a read-only root could not keep.
RUN python3 -m venv /opt/pip && python3 -m venv --without-pip /opt/numaward \
    && /opt/pip/bin/pip --python /opt/numaward/bin/python install --only-binary :all: --require-hashes -r requirements.lock
COPY pyproject.toml README.md LICENSE ./
COPY agent agent
RUN /opt/pip/bin/pip wheel --no-deps --wheel-dir /wheel . \
    && /opt/pip/bin/pip --python /opt/numaward/bin/python install --no-index /wheel/*.whl

FROM ${BASE}
LABEL org.opencontainers.image.title=numaward org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /opt/numaward /opt/numaward
# Only some kernels have this folder, so the chart cannot mount it. The pod's own sysfs shows it too.
RUN mkdir -p /host/sys/kernel && ln -s /sys/kernel/sched_ext /host/sys/kernel/sched_ext
ENV PATH=/opt/numaward/bin:/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8
# Enough for a client. The chart runs the agent as uid 0, for the kubelet's socket.
USER 65534:65534
ENTRYPOINT ["numaward"]
CMD ["--help"]
