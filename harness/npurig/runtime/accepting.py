"""Accepted findings: putting them in each launch, and noticing those that are no longer needed."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from npurig.device import commands
from npurig.device.backend import BackendInfo
from npurig.device.errors import Finding


def with_acceptances(
    command: commands.Command, accepted: Sequence[commands.Acceptance], keep_going: bool
) -> commands.Command:
    if not isinstance(command, commands.Launch) or not (accepted or keep_going):
        return command
    return msgspec.structs.replace(
        command, accepted=(*command.accepted, *accepted), keep_going=command.keep_going or keep_going
    )


def require_needed(
    accepted: Sequence[commands.Acceptance], info: BackendInfo, outcomes: Sequence[commands.Outcome]
) -> None:
    """One that covers nothing would hide the next mistake on its line. Only an emulator that ran all can tell."""
    if not (info.lockstep or info.name == "emulator") or any(each.not_compared for each in outcomes):
        return
    needed = {acceptance for each in outcomes for acceptance, _ in each.accepted}
    if stale := [each for each in accepted if str(each) not in needed]:
        listed = "; ".join(f"'{each}'" for each in stale)
        raise Finding(
            "stale-acceptance",
            f"this is accepted, and did not occur: {listed}. Remove the acceptance, or correct its place",
        )
