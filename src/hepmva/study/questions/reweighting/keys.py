"""The study's keys for this question."""

from hepmva.study.settings import Label, Settings


class Reweighting(Settings):
    """The table [reweighting].

    Attributes:
        original: the class that gets the factors. The other class is the target.
        method: whose odds they are. None means the first that is booked.
    """

    original: Label
    method: str | None = None
