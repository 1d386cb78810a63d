"""The state of gateways and devices, and adding, renaming and revoking them."""
