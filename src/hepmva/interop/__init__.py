"""Other programs' model formats, to and from the fitted forms."""
