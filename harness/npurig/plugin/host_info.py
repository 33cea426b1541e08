"""Asking other hosts what they have, before a run is spread over them."""

from __future__ import annotations

import execnet
import msgspec
import pytest

from npurig.device.backend import BackendInfo, host_versions
from npurig.device.errors import BackendUnavailableError, RigError
from npurig.plugin.environment import set_unless_set
from npurig.plugin.ssh import limit_waits
from npurig.runtime.opening import describe_backend

_ANSWER_SECONDS = 300
_ASK = "from npurig.plugin.host_info import answer; channel.send(answer(*channel.receive()))"
UNREACHABLE = (OSError, EOFError, execnet.HostNotFound)


def describe_hosts(
    specs: list[str], device: str, soc: str | None, lockstep: bool | None, variables: dict[str, str]
) -> BackendInfo:
    """Ask each host what it has, so that one that cannot run stops the run before it starts."""
    infos = {}
    for spec in specs:
        group = execnet.Group()
        try:
            channel = group.makegateway(limit_waits(execnet.XSpec(spec))).remote_exec(_ASK)
            channel.send((device, soc, lockstep, variables))
            info, error = channel.receive(_ANSWER_SECONDS)
        except (*UNREACHABLE, ValueError, execnet.RemoteError) as failure:
            info, error = None, f"no answer from an npurig there: {cause_of(failure)}"
        finally:
            group.terminate(timeout=5)
        if error:
            raise BackendUnavailableError(f"host {spec}: {error}")
        infos[spec] = msgspec.json.decode(info, type=BackendInfo)
        theirs, ours = infos[spec].versions.get("npurig", "an older one"), host_versions()["npurig"]
        if theirs != ours:
            raise BackendUnavailableError(f"host {spec} needs npurig {ours}, as this machine has, and has {theirs}")
    if len({_kind(info) for info in infos.values()}) > 1:
        chips = "; ".join(f"{spec} has {_kind(info)}" for spec, info in infos.items())
        raise BackendUnavailableError(
            f"one run takes hosts of one kind, and {chips}. Run each, then `npurig report merge`"
        )
    names = dict.fromkeys(name for info in infos.values() for name in info.versions)
    versions = {
        name: " and ".join(sorted({info.versions.get(name, "none") for info in infos.values()})) for name in names
    }
    return msgspec.structs.replace(infos[specs[0]], versions=versions)


def _kind(info: BackendInfo) -> str:
    """What decides a test's commands, of which a recording holds one set."""
    return f"{info.chip.name} without {', '.join(sorted(info.lacks))}" if info.lacks else info.chip.name


def cause_of(failure: object) -> str:
    if isinstance(failure, execnet.HostNotFound):  # its text is only the host's name
        return "the host cannot be reached"
    return str(failure).strip().rpartition("\n")[2] or type(failure).__name__


def answer(device: str, soc: str | None, lockstep: bool | None, variables: dict[str, str]) -> tuple[bytes, str]:
    """Runs on the other host."""
    with pytest.MonkeyPatch.context() as patch:
        set_unless_set(patch, variables)
        try:
            info = describe_backend(device, soc=soc, lockstep=lockstep)
            return msgspec.json.encode(msgspec.structs.replace(info, versions=host_versions() | info.versions)), ""
        except RigError as error:
            return b"", str(error)
