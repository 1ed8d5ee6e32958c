"""Configuration -> source text."""
