"""NMF and non-negative CP decomposition, independent of audio."""
