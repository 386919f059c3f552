"""The default detector: Mahalanobis k-nearest-neighbor distances of feature views."""
