"""Thread functions: as Python that runs one thread at a time, and as numpy lanes that run all at once."""
