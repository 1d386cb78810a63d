"""Models that run on the gateway, for devices that cannot run their own."""
