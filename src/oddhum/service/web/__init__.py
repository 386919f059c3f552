"""The HTTP interface: pages, JSON endpoints and access control."""
