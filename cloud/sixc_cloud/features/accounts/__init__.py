"""Users, API tokens, signing in and the audit log."""
