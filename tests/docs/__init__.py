"""The manual, put to work: its commands run, its configs load, and what it names exists."""
