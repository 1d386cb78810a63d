"""Labels, and training from stored readings: on request, or on a schedule."""
