"""Finding source files, running clang on them, and keeping what it made."""
