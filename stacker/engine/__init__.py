"""Cross-validation, blending jobs and prediction: from a spec to a stored candidate, and back."""
