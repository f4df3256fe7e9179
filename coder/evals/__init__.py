"""Regression sets: cases with hidden checks, runs over them, and comparisons of runs."""
