"""Metrics, validation during training, and the evaluation of a finished bundle."""
