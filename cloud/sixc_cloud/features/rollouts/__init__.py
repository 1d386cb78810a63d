"""Putting a model in charge on devices: in shadow, then on a canary, then on the rest."""

from sixc_cloud.features.rollouts.launch import start
from sixc_cloud.features.rollouts.placements import Deployed, deployed, wanted_at_site

__all__ = ["Deployed", "deployed", "start", "wanted_at_site"]
