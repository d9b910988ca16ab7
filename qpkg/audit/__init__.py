"""Attack one protector on a user's recordings, and report what leaks."""
