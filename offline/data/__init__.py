"""Turns parsed files into a numbered graph and splits it. Also holds the sample data sets."""
