"""The Matmul object, at the level of its contract: what it reads, what it writes, and in which order."""
