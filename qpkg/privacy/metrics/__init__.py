"""Measures of how much a release gives away."""
