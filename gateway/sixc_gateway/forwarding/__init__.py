"""Storing what the site sends, and passing it on over the metered link."""
