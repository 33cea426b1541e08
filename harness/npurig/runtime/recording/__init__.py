"""A run on a card as a file, and that file as the subject of a lockstep on a machine with no card."""

from npurig.runtime.recording.replay import PROVIDER

__all__ = ["PROVIDER"]
