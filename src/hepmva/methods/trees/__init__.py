"""Every tree method, on one histogram engine."""
