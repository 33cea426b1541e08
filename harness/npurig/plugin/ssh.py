"""Keeping ssh from waiting for ever. A host that has lost its power or its network closes no connection."""

from __future__ import annotations

import subprocess

import execnet

_LIMITS = {"serveraliveinterval": 20, "connecttimeout": 30}  # in seconds; ssh gives up after three missed answers


def limit_waits(spec: execnet.XSpec) -> execnet.XSpec:
    """Give an ssh host each limit that the user's own settings leave open."""
    if not spec.ssh:
        return spec
    config = ["-F", spec.ssh_config] if spec.ssh_config else []
    shown = subprocess.run(
        ["ssh", "-G", *config, *spec.ssh.split()], stdin=subprocess.DEVNULL, capture_output=True, check=False
    ).stdout.splitlines()
    unset = [name for name in _LIMITS if {f"{name} 0".encode(), f"{name} none".encode()} & set(shown)]
    spec.ssh = " ".join([*(f"-o{name}={_LIMITS[name]}" for name in unset), spec.ssh])
    return spec
