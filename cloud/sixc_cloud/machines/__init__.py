"""The gateways and devices: who they are, and whether they are there."""
