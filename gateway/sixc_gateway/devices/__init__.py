"""What the gateway knows of each device: its name, presence, orders, quota and latest values."""
