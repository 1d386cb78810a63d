"""The cloud itself: its health, its metrics and the description of its API."""
