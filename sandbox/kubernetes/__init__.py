"""Sandboxes as pods. Set-up still runs on Docker, and its result reaches the cluster as an image."""
