"""A classifier that a user's own Stan program defines. Start at contract.py."""
