"""Batches and events, their encoding, and values as people write them in a config."""
