"""Beam search, in PyTorch and through CTranslate2."""
