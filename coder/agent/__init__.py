"""The loop, its budget and its prompts."""
