"""Predictions made elsewhere: importing, repairing and vetting them, and exporting ours."""
