"""Every route, page, command and background round, on a small and a ten times larger installation."""
