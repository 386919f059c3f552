"""Defaults that `--help` shows, apart from the configuration so that it starts quickly."""

DEFAULT_DISK_CAP_MB = 1000
