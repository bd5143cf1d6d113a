# `sandbook image build` builds this. The kernel is not installed: sandbook sends it when a sandbox starts.
ARG BASE=python:3.12-slim
FROM ${BASE}
COPY requirements.txt /opt/sandbook/requirements.txt
RUN PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir --requirement /opt/sandbook/requirements.txt
