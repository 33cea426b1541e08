"""Read raw msprof captures."""
