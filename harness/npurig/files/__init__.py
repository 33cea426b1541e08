"""Reading and writing the files that users bring: atomic writes, arrays and YAML."""
