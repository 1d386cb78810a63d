"""Getting readings, events and health to the gateway, and taking its orders."""
