"""Loading a model file and running it, on NumPy and the TFLite interpreter alone."""
