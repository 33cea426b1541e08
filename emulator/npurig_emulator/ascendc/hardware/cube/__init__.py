"""The cube core's memories, and what its pipes do with them."""
