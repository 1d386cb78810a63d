"""Recovering from a restore: noticing it, suspending access, and learning from the sites what was lost."""
