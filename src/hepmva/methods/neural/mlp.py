"""Feed-forward networks for tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar

from sklearn.utils._param_validation import Interval, StrOptions

from hepmva.methods.neural.blueprint import Layers
from hepmva.methods.neural.building import Builder, behind_embedding, embedding
from hepmva.methods.neural.lessons import Singles
from hepmva.methods.neural.options import sizes
from hepmva.methods.neural.supervised import NetworkClassifier, NetworkRegressor, SupervisedNetwork

_USUAL_EMBEDDING = 8
_MOST_EMBEDDED_INPUTS = 64


@dataclass(eq=False, repr=False, kw_only=True)
class _MLP(SupervisedNetwork):
    hidden_layer_sizes: int | Sequence[int] = field(default=(128, 64), kw_only=False)
    activation: str = "silu"
    embedding_size: int | str = "auto"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "embedding_size": [Interval(Integral, 0, 256, closed="both"), StrOptions({"auto"})]
    }

    def _body(self, builder: Builder, X: Singles) -> Layers:
        n_inputs, hidden = X.shape[1], sizes(self.hidden_layer_sizes)
        usual = _USUAL_EMBEDDING if n_inputs <= _MOST_EMBEDDED_INPUTS else 0
        n_units = usual if self.embedding_size == "auto" else int(self.embedding_size)
        if n_units == 0:
            return builder.quiet(n_inputs, hidden)
        return behind_embedding(embedding(X, n_units), builder.hidden(n_inputs, hidden))


@dataclass(eq=False, repr=False, kw_only=True)
class MLPClassifier(_MLP, NetworkClassifier):
    """A multi-layer perceptron for two or more classes. docs/networks.md lists every option.

    Args:
        embedding_size: the number of learned smooth steps that each input is spread over, which
            let the network resolve peaks and edges. "auto" is 8, or 0 for more than 64 inputs.
            With 0 and ``scaling="standard"``, this is the plain network of the textbooks.
    """

    alpha: float = 5.0  # A label says less than a precise target, so the prior counts for more.


@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(_MLP, NetworkRegressor):
    """A multi-layer perceptron for one or several targets, with the options of `MLPClassifier`."""
