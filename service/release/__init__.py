"""Releases in a replica's memory: loading them, syncing them and reporting their use."""
