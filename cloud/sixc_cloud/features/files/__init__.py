"""Readings to and from files."""
