"""Says where a channel is heading."""
