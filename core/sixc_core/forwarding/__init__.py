"""Getting each row to the next tier exactly once: the outbox, the links and the thread that empties it."""
