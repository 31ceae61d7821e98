# A Linux image with atmostonce and pytest, for macOS and Windows. Build it in a folder that has the wheel:
#   docker build --tag atmostonce --file packaging/Dockerfile dist
ARG BASE=python:3.13-slim
FROM $BASE

# Debian's packages for what your programs need, such as "curl postgresql redis-server".
ARG PACKAGES=""
RUN [ -z "$PACKAGES" ] || { apt-get update && apt-get install --yes --no-install-recommends $PACKAGES; }

# pip takes the wheel that fits this architecture.
COPY *.whl /wheels/
RUN python3 -m pip install --no-cache-dir --no-index --no-deps --find-links /wheels atmostonce \
    && python3 -m pip install --no-cache-dir "pytest>=8.2"

WORKDIR /project
