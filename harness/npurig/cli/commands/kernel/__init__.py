"""Inspect, check and run kernels."""
