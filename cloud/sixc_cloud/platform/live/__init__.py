"""News for open pages, also across the processes of one cloud."""
