"""The typed form, and the executor that turns it into Python."""
