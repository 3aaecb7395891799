"""What a wrapper takes from the method inside it."""

from typing import Any

from numpy.typing import NDArray

from hepmva.models.form import Floats


class InnerClasses:
    """The classes and their priors are those of the fitted ``estimator_``."""

    estimator_: Any

    @property
    def classes_(self) -> NDArray:
        return self.estimator_.classes_

    @classes_.setter
    def classes_(self, names: NDArray) -> None:
        self.estimator_.classes_ = names

    @property
    def class_prior_(self) -> Floats:
        return self.estimator_.class_prior_
