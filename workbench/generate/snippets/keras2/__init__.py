"""Keras 2's own versions of some snippets' functions, in a file with the snippet's name.

Each takes the place of its namesake there. The snippet's other functions are only respelled.
"""
