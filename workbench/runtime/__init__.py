"""What runs in a worker. Only these modules load TensorFlow."""
