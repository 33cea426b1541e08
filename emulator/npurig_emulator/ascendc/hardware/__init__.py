"""What a running kernel acts on: cores, memory, registers and arithmetic."""
