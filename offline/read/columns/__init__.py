"""Finds which column holds what, and parses times, numbers and event types."""
