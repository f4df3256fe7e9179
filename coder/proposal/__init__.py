"""Git trees, the gate out of the sandbox, verification and delivery."""
