"""What a script pays for each call of Keras or of a tf.function, whatever work that does."""

GROUP = "Calls in loops"
