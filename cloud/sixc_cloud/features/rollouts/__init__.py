"""Putting a model in charge on devices: in shadow, then on a canary, then on the rest."""
