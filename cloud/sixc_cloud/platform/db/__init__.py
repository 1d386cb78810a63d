"""The database, on SQLite or PostgreSQL, and the disk under it."""
