"""Users' files as columns, roles and splits. Libraries read them; this package checks."""
