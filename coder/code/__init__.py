"""Reading source code without running it."""
