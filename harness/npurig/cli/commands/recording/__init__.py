"""Look into the recording of a run."""
