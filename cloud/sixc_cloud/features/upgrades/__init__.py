"""Moving gateways and devices to another release of sixc, one of them first."""
