"""A wrapped model whose outputs sixc does not interpret."""
