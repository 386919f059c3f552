"""Layouts, file names and downloads of the public data sets."""

DEFAULT_SERVER = "https://zenodo.org"
