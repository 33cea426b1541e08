"""The real CANN backend on stand-in libraries that forward to the emulator. It proves marshalling and call order."""

from npurig.cann._host import provider
from npurig_emulator._loopback._site import loopback_site

__all__ = ["PROVIDER"]

PROVIDER = provider(loopback_site)
