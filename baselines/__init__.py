"""The unified Transformer and the per-dataset models: recipes, training and decoding."""
