"""The study's keys for this question."""

from hepmva.study.settings import Settings


class Sculpting(Settings):
    """The table [sculpting]."""
