"""Reading people's tables of readings."""
