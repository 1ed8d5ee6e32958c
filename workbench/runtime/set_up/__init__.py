"""Keeps the results of a script's slow set-up from its first run, so that trials skip it."""
