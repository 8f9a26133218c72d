"""The user's pool, its labels, and the rounds in which they grow."""
