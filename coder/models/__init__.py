"""One neutral message type, and an adapter per wire protocol."""
