"""Changes of variables that are fitted before a method and saved with it."""
