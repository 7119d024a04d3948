"""Blind sheets for people to rate, and what their ratings say."""
