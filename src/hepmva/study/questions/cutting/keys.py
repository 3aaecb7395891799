"""The study's keys for this question."""

from hepmva.study.settings import Settings


class Selection(Settings):
    """The table [selection]."""


class Templates(Settings):
    """The table [templates]."""
