"""Deleting readings, or a device with its history."""
