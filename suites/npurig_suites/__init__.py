"""The suites that `npurig run` runs on any device."""
