"""Users' host code, such as a `main()` or an operator's tiling: built natively, and run in a child process.

`compiling` makes objects, `linking` joins them with the C++ library of `runtime`, and `process` runs the result.
The code reaches Python through `npurig::ask`, which `channel.h` declares.
"""
