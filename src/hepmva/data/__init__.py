"""Reading and writing tables of events."""
