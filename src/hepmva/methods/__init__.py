"""Trainers. Each is an estimator that turns weighted events into a fitted form."""
