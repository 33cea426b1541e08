"""Profiles: records packed by hand, a run against what was issued, and real captures against Huawei's tables."""
