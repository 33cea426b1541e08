"""One module per command, each exposing `command`. A subpackage is a group, and its docstring the help."""
