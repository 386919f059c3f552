"""The on-disk model format."""
