"""Check operator projects."""
