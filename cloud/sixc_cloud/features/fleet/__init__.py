"""How the gateways and devices are, and what needs attention."""
