"""Runs a script from its start to its exit, and accounts for every second."""
