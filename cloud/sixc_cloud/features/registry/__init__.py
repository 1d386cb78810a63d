"""Model files, each an immutable version that is named by the hash of its content."""
