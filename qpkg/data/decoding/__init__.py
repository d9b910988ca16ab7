"""From files to waves and frames."""
