"""Generated register-level kernels, run on the device and compared with float64."""
