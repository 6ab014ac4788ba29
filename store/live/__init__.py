"""Data that arrives while serving. It is kept by external id, so it outlives every release."""
