"""TMVA's weight files."""

from hepmva.interop.tmva.reader import read_tmva

__all__ = ["read_tmva"]
