"""The models of a running device: those of its config, and those that the cloud deploys."""
