"""The 950's SIMT threads: running them, their warps, and the check for races between them."""
