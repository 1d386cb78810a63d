"""Bringing a new version of a tag's config layer to its devices, one of them first."""
