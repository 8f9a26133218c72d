"""What differs, in the user's files, between one kind of label and another."""
