"""The HTML report of `explain`."""
