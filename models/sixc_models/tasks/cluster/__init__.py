"""Finds operating states."""
