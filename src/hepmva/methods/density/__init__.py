"""Methods that estimate the density of each class, or the mean target, around a point."""
