"""Running many iterations of a vector loop at once, through the same Python that runs one."""
