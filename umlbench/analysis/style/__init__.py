"""Telling two genres' translations apart, with the text-CNN of Kim (2014)."""
