"""The tasks of each genre, with the readers of their formats."""
