"""Turns a configuration into source text."""
