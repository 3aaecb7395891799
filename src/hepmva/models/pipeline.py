"""Forms in a row: each one's outputs are the next one's inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from hepmva.models.arrays import require
from hepmva.models.blocks import BLOCK_ROWS, in_blocks
from hepmva.models.form import Floats, Form, Inputs

_MOST_NUMBERS = 2**22  # Between two steps, per thread.


@dataclass(frozen=True, eq=False)
class Pipeline(Form):
    """Applies ``steps`` in order. The last one gives the score, the margins and the extras."""

    steps: tuple[Form, ...]

    def __post_init__(self) -> None:
        are_forms = isinstance(self.steps, tuple) and all(isinstance(s, Form) for s in self.steps)
        require(self, are_forms and self.steps, "its steps are not forms")
        require(self, self.steps[0].n_inputs == self.n_inputs, "its first step has other inputs")

    def predict(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        last = self.steps[-1]
        return self._in_blocks(last.predict, X, n_jobs)

    def margins(self, X: Inputs, n_jobs: int | None = None) -> Floats:
        """Return the last step's ``(n, k)`` sums before its link, if it has one."""
        last: Any = self.steps[-1]
        return self._in_blocks(last.margins, X, n_jobs)

    def extras(self, X: Inputs, n_jobs: int | None = None) -> dict[str, NDArray]:
        last = self.steps[-1]
        if type(last).extras is Form.extras:
            return {}
        return last.extras(self.last_inputs(X, n_jobs), n_jobs)

    def last_inputs(self, X: Inputs, n_jobs: int | None = None) -> Inputs:
        """Return the matrix that the last step receives."""
        for step, following in zip(self.steps, self.steps[1:], strict=False):
            X = step.predict(X, n_jobs)
            X = X[:, None] if X.ndim == 1 else X
            require(self, X.shape[1] == following.n_inputs, "its steps do not fit together")
        return X

    def _in_blocks(self, finish: Callable[..., Floats], X: Inputs, n_jobs: int | None) -> Floats:
        widest = max(step.n_inputs for step in self.steps)
        n_rows = min(BLOCK_ROWS, max(32, _MOST_NUMBERS // widest))
        return in_blocks(lambda block: finish(self.last_inputs(block, 1), 1), X, n_jobs, n_rows)


def pipeline(*forms: Form) -> Pipeline:
    """Join forms. Pipelines among them are opened, so that the result is flat."""
    steps = [step for f in forms for step in (f.steps if isinstance(f, Pipeline) else (f,))]
    return Pipeline(steps[0].n_inputs, tuple(steps))
