"""The credential manager: its process, its sources and its client."""
