"""What every kernel uses: tensors, queues, flags, the block and scalar helpers."""
