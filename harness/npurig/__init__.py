"""A test and emulation harness for Huawei Ascend NPUs."""
