"""The 950's register API, which vector functions call."""
