"""The Ascend C library: tables of calls, from which the header that clang reads is made."""
