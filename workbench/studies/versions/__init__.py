"""Compares two versions of a user's program: their times, their lines, and what they learn."""
