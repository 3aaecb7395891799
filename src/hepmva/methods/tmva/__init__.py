"""Booking a method by TMVA's type and option string."""

from hepmva.methods.tmva.translation import Translation, book_tmva, translate

__all__ = ["Translation", "book_tmva", "translate"]
