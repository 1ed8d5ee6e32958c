"""Ordinary modules whose definitions are included, as source, in rendered scripts."""
