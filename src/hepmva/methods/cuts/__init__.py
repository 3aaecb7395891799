"""Rectangular cuts: three searches that share one grid, one frontier and one fitted form."""
