"""Operator projects. Their OpDef, InferShape and tiling run natively in a child, and their kernel on any device."""
