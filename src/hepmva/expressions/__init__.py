"""Variables, weights and cuts in ROOT's syntax: parsed into a tree, and never run as code."""

from hepmva.expressions.expression import Expression, parse, passes

__all__ = ["Expression", "parse", "passes"]
