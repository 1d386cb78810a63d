"""From device.toml and the layers that the cloud pushes to a checked plan."""
