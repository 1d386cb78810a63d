"""The gateways' links: readings and events in, the desired state out."""
