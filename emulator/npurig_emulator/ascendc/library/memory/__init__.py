"""Copies, and the vector calls that work on tensors in the UB."""
