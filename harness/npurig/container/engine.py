"""The connection to Docker, or to Podman's Docker API."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

import docker
from docker.errors import APIError, DockerException

from npurig.device.errors import BackendUnavailableError

_PATIENCE_SECONDS = 600  # creating a container from a CANN image of many gigabytes can take minutes


@contextmanager
def connect() -> Iterator[docker.DockerClient]:
    try:
        client = docker.from_env(timeout=_PATIENCE_SECONDS)
    except DockerException as error:
        raise BackendUnavailableError(
            f"no container engine answers at {os.environ.get('DOCKER_HOST') or 'the default socket'}. "
            "Start Docker and join the group `docker`, or start `podman system service` and set DOCKER_HOST "
            f"to its socket.\n{error}"
        ) from None
    with closing(client):
        try:
            yield client
        except DockerException as error:
            reason = error.explanation if isinstance(error, APIError) else None
            raise BackendUnavailableError(f"the container engine refused: {reason or error}") from None


def default_tag(kind: str) -> str:
    return f"npurig:{kind}"
