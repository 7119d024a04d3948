"""From prepared sets to batches of token ids."""
