"""A device's readings as charts and statistics."""
