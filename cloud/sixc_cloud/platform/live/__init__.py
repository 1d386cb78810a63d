"""News for open pages and for the gateways' links, also across the processes of one cloud."""
