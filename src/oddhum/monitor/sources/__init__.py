"""Live inputs that yield windows."""
