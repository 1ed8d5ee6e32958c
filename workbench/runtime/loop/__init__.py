"""Runs a user's own script, and answers requests from inside its training loop."""
