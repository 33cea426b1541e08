"""Build images, and run in them, through Docker or Podman."""
