"""A folder for each entry of `sixc_models.catalogue`."""
