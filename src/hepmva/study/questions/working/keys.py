"""The study's keys for this question."""

from hepmva.study.settings import Settings


class Diagnosis(Settings):
    """The table [diagnosis]."""
