"""The steps behind a competition's verbs: opening it, deriving features, holding rows out and submitting."""
