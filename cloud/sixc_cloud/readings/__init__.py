"""Readings at rest: compressed chunks, their rollups, and the ways to read them."""
