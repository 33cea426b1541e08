"""The calls of the basic API that run on cube cores."""
