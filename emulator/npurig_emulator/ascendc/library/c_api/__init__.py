"""The 950's C API, as other spellings of the calls that the rest of the library models."""
