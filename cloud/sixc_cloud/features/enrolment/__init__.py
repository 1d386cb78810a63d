"""Adding gateways and devices, and renaming, tagging, revoking and removing them."""
