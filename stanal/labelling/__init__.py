"""The rounds of labelling: every answer, what to ask next, and how good the model is."""
