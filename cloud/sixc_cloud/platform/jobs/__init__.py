"""Background work: its rounds, and its child processes."""
