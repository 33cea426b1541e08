"""The `Device` that a test sees, and what serves it: handles, operators, opening, the worker and recordings."""
