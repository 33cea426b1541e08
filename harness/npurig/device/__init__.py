"""The contract between tests and backends: errors, chips, dtypes, commands and `Backend`.

`lockstep` is no part of it. It is a layer of its own, higher up.
"""

__all__: list[str] = []
