"""Containers, their environments and their one stream. Knows nothing of models, issues or policy files."""
