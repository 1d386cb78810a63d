"""Files that are named by their SHA-256, and their way from one tier to the next."""
