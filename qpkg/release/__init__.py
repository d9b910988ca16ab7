"""Features to hand to someone else, and the key that stays behind."""
