"""Loads each kind of input file into the scratch database, and checks its rows."""
