"""The manager's process. It imports only the standard library until a source needs more."""
