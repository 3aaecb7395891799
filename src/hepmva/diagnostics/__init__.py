"""Tools that examine any estimator: importance, learning curves, tuning, working points."""
