"""What an Ascend hash table is, for every layer that must know: its bytes, its probing and its optimizer."""
