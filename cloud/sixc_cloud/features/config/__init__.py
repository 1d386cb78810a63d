"""Config layers, and their way to the devices."""
