"""The one trainer, for every recipe."""
