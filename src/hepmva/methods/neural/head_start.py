"""A classifier's first epochs, which it takes without its adversary."""

from dataclasses import replace

from hepmva.methods.neural.building import Builder
from hepmva.methods.neural.lessons import Lesson, Rows, Settings
from hepmva.methods.neural.supervised import NetworkClassifier

_EPOCHS, _LBFGS_ITERATIONS = 2, 10


class HeadStartClassifier(NetworkClassifier):
    """To an adversary a score is as good as its opposite, so it can trap an untrained network with
    one that points the wrong way."""

    def _lesson(
        self, builder: Builder, rows: Rows, validation: Rows | None, settings: Settings, seed: int
    ) -> Lesson:
        from hepmva.methods.neural.engine.training import train

        if not settings.adversary_strength:
            return super()._lesson(builder, rows, validation, settings, seed)
        count = _LBFGS_ITERATIONS if settings.solver == "lbfgs" else _EPOCHS
        alone = replace(settings, adversary_strength=0.0, max_iter=count)
        start = super()._lesson(builder, rows, None, alone, seed).layers
        return train(start, rows, validation, settings, seed)
