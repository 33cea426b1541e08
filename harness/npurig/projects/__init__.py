"""Users' projects as they are. Their host code runs natively, against the headers in `include`, and drives a device."""
