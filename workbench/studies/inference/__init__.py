"""Smaller and faster variants of a trained model, each with its accuracy."""
