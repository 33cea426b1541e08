"""Building npurig's images and running it in them, through the Docker API. Only the CLI uses this."""
