"""What the tiers say to each other (docs/protocol.md)."""
