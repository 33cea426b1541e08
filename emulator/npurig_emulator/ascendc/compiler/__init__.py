"""From Ascend C source to LLVM IR, through clang. What does not compile is left out, with its reason."""
