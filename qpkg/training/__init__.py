"""The one training loop, and its cache."""
