"""Studies: their schema, reading their samples, and training their methods fold by fold."""

from hepmva.study.schema import Sample, Study

__all__ = ["Sample", "Study"]
