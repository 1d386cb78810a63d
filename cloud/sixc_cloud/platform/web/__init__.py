"""The dashboard: pages rendered on the server, with a few small ES modules."""
