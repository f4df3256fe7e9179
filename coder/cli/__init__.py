"""The commands. Each imports what it needs when it runs, so that the others start quickly."""
