"""What a site's link has carried, and what its sources have rejected."""
