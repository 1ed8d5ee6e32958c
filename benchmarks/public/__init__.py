"""Public Keras training programs, set up to run whole and offline."""
