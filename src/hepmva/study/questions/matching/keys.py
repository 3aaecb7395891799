"""The study's keys for this question."""

from hepmva.study.settings import Settings


class Collisions(Settings):
    """The table [data]."""
