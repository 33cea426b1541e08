# The suites on a card. BASE is one of Huawei's CANN images, whose tag names the kind of chip. The host supplies the driver.
ARG BASE=ascendai/cann:9.0.0-910b-ubuntu22.04-py3.11
FROM ${BASE}

# What your own tests import, as for `pip install`.
ARG PACKAGES=""
ARG PIP_INDEX_URL=""
ARG PIP_NO_INDEX=""

# CANN's Python modules need the base's packages, and its tools an older protobuf than npurig's.
# So npurig's environment sees the base's, changes nothing in it, and comes last on PATH.
COPY . /usr/src/npurig
RUN python3 -m venv --system-site-packages /opt/npurig \
    && /opt/npurig/bin/pip install --no-cache-dir --disable-pip-version-check \
        --find-links /usr/src/npurig/wheels /usr/src/npurig ${PACKAGES} \
    && install -d -m 1777 /home/npurig

# A run has the caller's user id, which the image cannot know, so this home is open to all.
ENV HOME=/home/npurig PATH=${PATH}:/opt/npurig/bin PYTHONUNBUFFERED=1
LABEL npurig=nightly
STOPSIGNAL SIGINT
# The base's entry point sources set_env.sh. npurig gives each card's process that environment by itself.
ENTRYPOINT ["/opt/npurig/bin/npurig"]
CMD ["run", "--device", "cann"]
