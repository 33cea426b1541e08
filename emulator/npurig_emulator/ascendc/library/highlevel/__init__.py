"""The high-level vector API: calls that Huawei builds from many instructions and some scratch space."""
