"""The search over methods within a time budget, and the blend of the best."""
