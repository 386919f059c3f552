"""One decoder per family of formats. `formats` selects among them by the file's content."""
