"""From readings to decisions: calibration, derived channels, rules and latches."""
