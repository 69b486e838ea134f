"""The native ops' signatures, built from standard TensorFlow ops."""
