"""Tells labelled classes apart."""
