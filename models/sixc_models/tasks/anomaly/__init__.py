"""Notices anything unusual."""
