"""Run each command on a subject and on the emulator, and stop where they first disagree."""

from npurig.device.lockstep.lockstep import Lockstep

__all__ = ["Lockstep"]
