"""Measurements, each run as `python -m benchmarks.NAME`. docs/ holds their current results."""
