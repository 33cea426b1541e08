# The suites on the emulator, loopback and replay. BASE needs Python 3.10 or later with venv, and no compiler.
ARG BASE=python:3.11-slim
FROM ${BASE}

# What your own tests import, as for `pip install`.
ARG PACKAGES=""
ARG PIP_INDEX_URL=""
ARG PIP_NO_INDEX=""

COPY . /usr/src/npurig
RUN python3 -m venv /opt/npurig \
    && /opt/npurig/bin/pip install --no-cache-dir --disable-pip-version-check \
        --find-links /usr/src/npurig/wheels /usr/src/npurig ${PACKAGES} \
    && install -d -m 1777 /home/npurig

# A run has the caller's user id, which the image cannot know, so this home is open to all.
ENV HOME=/home/npurig PATH=/opt/npurig/bin:${PATH} PYTHONUNBUFFERED=1
LABEL npurig=emulator
STOPSIGNAL SIGINT
ENTRYPOINT ["/opt/npurig/bin/npurig"]
CMD ["run"]
