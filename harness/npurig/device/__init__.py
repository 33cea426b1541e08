"""The device interface: commands, chips, errors, and the wrappers that are written once for every backend."""

__all__: list[str] = []
