"""Bagging, random forests and AdaBoost, of trees or of any other method."""
