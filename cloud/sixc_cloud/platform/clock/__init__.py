"""The cloud's time of day, and the stored deadlines that move with it."""
