"""The real CANN backend on stand-in libraries that forward to the emulator. It proves marshalling and call order."""

from npurig_emulator.loopback.site import loopback_provider

__all__ = ["PROVIDER"]

PROVIDER = loopback_provider()
