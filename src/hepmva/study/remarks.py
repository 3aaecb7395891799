"""What the reader of a report should know about the choices that a study made."""

from dataclasses import dataclass, field

from hepmva.study.outcome import Marker


@dataclass
class Remarks:
    """Collected while a study is prepared. The fields are those of `Outcome`."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    markers: list[Marker] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
