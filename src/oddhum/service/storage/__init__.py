"""The SQLite history of a site."""
