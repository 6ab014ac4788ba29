"""DANSER: dual graph attention for social recommendation (Wu et al., 2019)."""
