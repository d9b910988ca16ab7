"""Attacks on the layer itself, which need no training."""
