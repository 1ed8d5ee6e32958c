"""Requests that make variants of a trained model, and run them."""
