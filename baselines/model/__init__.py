"""The encoder-decoder. Shapes: B rows, S source and T target positions, H heads, D width, V tokens."""
