"""The card, through CANN's C libraries. Open it by name, as `npurig.open_device("cann")`."""

from npurig.cann.host import provider, this_host

__all__ = ["PROVIDER"]

PROVIDER = provider(this_host)
