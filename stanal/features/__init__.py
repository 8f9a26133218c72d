"""From texts and table columns to matrices, and back from the model file."""
