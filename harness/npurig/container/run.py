"""The life of one container: created, followed to its end, and removed whatever happens."""

from __future__ import annotations

import io
import os
import signal
import tarfile
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

import docker
from docker.errors import APIError, ImageNotFound, NotFound
from docker.models.containers import Container
from docker.types import Mount

from npurig.container.engine import connect
from npurig.container.job import Job
from npurig.device.errors import BackendUnavailableError
from npurig.runtime.worker.leases import Pool
from npurig.signals import interruptible

_GRACE_SECONDS = 20


def run_job(job: Job, out: IO[bytes], err: IO[bytes]) -> int:
    """Streams the container's output, and returns its exit status."""
    name = f"npurig-{uuid.uuid4().hex[:12]}"
    with interruptible(), connect() as client, ExitStack() as steps:
        try:
            image = client.images.get(job.image)
        except ImageNotFound:
            raise BackendUnavailableError(
                f"the engine has no image {job.image}. Make it with `npurig container build"
                f"{' nightly' if job.cards else ''}`, or pull it"
            ) from None
        if job.cards:  # the driver lets only one container at a time have a card
            pool = Pool("container", job.cards)
            steps.callback(pool.release)
            pool.acquire(len(job.cards))
        threads = steps.enter_context(ThreadPoolExecutor(1))
        steps.callback(_remove, client, name)
        # Under a rootless engine, the container's root is the caller.
        rootless = "name=rootless" in (client.info().get("SecurityOptions") or [])
        user = (0, 0) if rootless else (os.getuid(), os.getgid())
        container = client.containers.create(str(image.id), job.command, name=name, **settings(job, *user))
        _add_account(container, *user)
        output: Any = container.attach(stream=True, demux=True)
        container.start()
        copying = threads.submit(_copy, output, out, err)
        try:
            copying.result()
        except KeyboardInterrupt:
            with suppress(APIError):  # it may just have ended
                container.kill(signal.SIGINT)
            if wait([copying], _GRACE_SECONDS).not_done:  # time to write the report; a second Ctrl-C cuts it short
                raise
        status = int(container.wait()["StatusCode"])
        if status > 128:
            cause = ", as happens when memory runs out" if status == 128 + signal.SIGKILL else ""
            err.write(f"npurig: the container was ended by signal {status - 128}{cause}\n".encode())
        return status


def settings(job: Job, uid: int, gid: int) -> dict[str, Any]:
    groups = {*os.getgroups(), *(device.stat().st_gid for device in job.devices.values())} - {0, gid}
    return {
        "user": f"{uid}:{gid}",
        "group_add": [str(group) for group in sorted(groups)] if uid else [],
        "working_dir": str(job.folder),
        "environment": job.environment,
        "mounts": [
            Mount(str(place), str(share.source), type="bind", read_only=not share.writable)
            for place, share in sorted(job.shares.items())
        ],
        "devices": [f"{source}:{place}:rw" for place, source in job.devices.items()],
        "network_mode": job.network,
        # SELinux would keep the container from the caller's files, unless they were relabelled for good.
        "security_opt": ["no-new-privileges", "label=disable"],
        "labels": {"npurig": "run"},
    }


def _add_account(container: Container, uid: int, gid: int) -> None:
    """Parts of CANN, and many libraries, fail for a user id that /etc/passwd does not know."""
    chunks, _ = container.get_archive("/etc/passwd")
    with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
        member = archive.getmember("passwd")
        file = archive.extractfile(member)
        accounts = file.read().splitlines() if file else []
    if any(account.split(b":")[2:3] == [b"%d" % uid] for account in accounts):
        return
    text = b"\n".join([*accounts, b"npurig:x:%d:%d::/home/npurig:/bin/sh\n" % (uid, gid)])
    member.size = len(text)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.addfile(member, io.BytesIO(text))
    container.put_archive("/etc", packed.getvalue())


def _copy(output: Iterable[tuple[bytes | None, bytes | None]], *streams: IO[bytes]) -> None:
    for chunks in output:
        for chunk, stream in zip(chunks, streams, strict=True):
            if chunk:
                stream.write(chunk)
                stream.flush()


def _remove(client: docker.DockerClient, name: str) -> None:
    with _ignoring_signals(), suppress(NotFound):
        with suppress(APIError):  # Podman would ask a running container politely, and wait
            client.api.kill(name)
        client.api.remove_container(name, force=True, v=True)


@contextmanager
def _ignoring_signals() -> Iterator[None]:
    with ExitStack() as steps:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            steps.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
        yield
