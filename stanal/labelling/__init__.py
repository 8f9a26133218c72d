"""The user's pool of texts, its labels, and what each command does with them."""
