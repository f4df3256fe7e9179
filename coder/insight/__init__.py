"""Figures, a page and a trace of stored tasks, all read from the journal."""
