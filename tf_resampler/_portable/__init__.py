"""The portable path: the same operations as the native ops, built from standard TensorFlow ops."""
