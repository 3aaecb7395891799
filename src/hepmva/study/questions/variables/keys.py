"""The study's keys for this question."""

from hepmva.study.settings import Settings


class Importance(Settings):
    """The table [importance]."""
