"""What stands between a recording and whoever receives it."""
