"""From the LLVM IR that clang makes of a kernel to Python, which calls the library and the hardware model."""
