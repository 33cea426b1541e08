"""Reading offline models and binding their kernels to ops."""
