"""The four suites that `npurig run` runs on any device."""
