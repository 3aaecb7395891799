"""From what a study read and trained to every figure of its report."""

from hepmva.study.judging.judge import judge
from hepmva.study.judging.results import Finding, Results, Section

__all__ = ["Finding", "Results", "Section", "judge"]
