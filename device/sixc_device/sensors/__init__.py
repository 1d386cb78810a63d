"""The sensors of a config: their channels, and the threads that read them."""
