"""A coding agent that works in a sandbox and commits only what a human approves."""
