"""Profiles: real captures against the tables that Huawei's parser made, and a run against what was issued."""
