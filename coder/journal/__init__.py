"""Frozen events, their store, and the state that follows from them."""
