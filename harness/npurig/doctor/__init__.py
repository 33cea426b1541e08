"""What `npurig doctor` examines. It lies above the backends, because it uses a card as a test would."""
