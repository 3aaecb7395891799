"""Fitted forms as plain arrays, the chain that joins them, and the model file."""
