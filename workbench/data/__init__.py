"""Finds, checks and prepares images. Never imports TensorFlow."""
