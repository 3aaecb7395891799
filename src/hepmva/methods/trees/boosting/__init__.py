"""Gradient-boosted trees."""

from hepmva.methods.trees.boosting.estimators import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)

__all__ = ["GradientBoostingClassifier", "GradientBoostingRegressor"]
