"""Bayesian neural networks: the average of networks drawn from the posterior of their weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils._param_validation import Interval, StrOptions

from hepmva import progress
from hepmva.compute.threads import thread_map
from hepmva.methods.base import Classifier, Estimator, class_columns
from hepmva.methods.events import Events, effective_size
from hepmva.methods.neural.blueprint import Blueprint, Layers
from hepmva.methods.neural.building import Builder
from hepmva.methods.neural.chains import Draws, Prior, Schedule, run_chain
from hepmva.methods.neural.extra import require_jax
from hepmva.methods.neural.inputs import Front, fit_front
from hepmva.methods.neural.lessons import Rows
from hepmva.methods.neural.options import COUNT, NETWORK_OPTIONS, POSITIVE, check_sizes, sizes
from hepmva.methods.neural.padding import padded, padded_rows, unpadded
from hepmva.methods.neural.posterior import Posterior, inspect_posterior
from hepmva.methods.neural.supervised import ErrorBars
from hepmva.methods.neural.targets import Targets, find_targets
from hepmva.methods.preparation import shares_by_input
from hepmva.methods.resampling import without_negative_weights
from hepmva.models.form import Form
from hepmva.models.network import Dense, Ensemble, Network
from hepmva.models.network.layers import outputs
from hepmva.models.pipeline import pipeline
from hepmva.pictures import Picture

_N_PROBES = 64
_WORRYING_R_HAT = 1.1


@dataclass(eq=False, repr=False, kw_only=True)
class _BayesianMLP(Estimator):
    """The options of Bayesian networks.

    Args:
        hidden_layer_sizes: the number of units in each layer; ``()`` for a linear model.
        activation: "tanh", "logistic", "silu", "gelu" or "identity".
        n_chains: independent chains, which run side by side.
        n_warmup: trajectories per chain that tune its step size and are thrown away.
        n_draws: trajectories per chain after that.
        n_steps: leapfrog steps per trajectory.
        n_networks: how many of the draws, evenly spaced, the model keeps and averages.
        prior_width: a fixed width for every weight and bias, in place of the hierarchical prior.
        max_events: a larger sample is thinned to this, and its spread is then that of the part.
        scaling, device, categorical_features, n_jobs, random_state: as in `MLPClassifier`.

    Attributes:
        r_hat_, effective_sample_size_: the worst and the median over 64 events' predictions.
        n_divergent_: the trajectories after the warm-up whose energy ran away.
        relevances_: each input's share of the weights that leave the inputs.
    """

    hidden_layer_sizes: int | Sequence[int] = field(default=(16,), kw_only=False)
    activation: str = "tanh"
    n_chains: int = 4
    n_warmup: int = 150
    n_draws: int = 200
    n_steps: int = 64
    n_networks: int = 100
    prior_width: float | None = None
    max_events: int = 10_000
    scaling: str = "robust"
    device: str = "auto"
    categorical_features: ArrayLike | None = None
    n_jobs: int | None = None
    random_state: Any = 0

    _parameter_constraints: ClassVar[dict[str, Any]] = NETWORK_OPTIONS | {
        "activation": [StrOptions({"tanh", "logistic", "silu", "gelu", "identity"})],
        "n_chains": [COUNT],
        "n_warmup": [COUNT],
        "n_draws": [Interval(Integral, 8, None, closed="left")],
        "n_steps": [COUNT],
        "n_networks": [Interval(Integral, 2, 2000, closed="both")],
        "prior_width": [None, POSITIVE],
        "max_events": [Interval(Integral, 100, 10**7, closed="both")],
        "scaling": [StrOptions({"robust", "standard"})],
        "noise": [None, POSITIVE],
    }

    def check_options(self) -> None:
        super().check_options()
        check_sizes("hidden_layer_sizes", self.hidden_layer_sizes)
        require_jax()

    def _train(self, events: Events) -> Form:
        front, targets = fit_front(events, self.scaling), find_targets(events)
        used = self._likelihood_events(events)
        X, weights = front.apply(used.X, self.n_jobs), used.weights.astype(np.float32)
        rows = Rows(X, targets.encoded(used), weights, X[:, :0])
        drawn, chains = self._sample(rows, targets)
        self._judge(drawn, chains, X, front)
        everything = [layers for of_chain in drawn for layers in of_chain]
        noises = np.concatenate([chain.noises for chain in chains])
        count = min(self.n_networks, len(everything))
        networks = tuple(
            _network(front.layers + everything[k], targets, noises[k])
            for k in np.linspace(0, len(everything) - 1, count).round().astype(int)
        )
        form = pipeline(front.preparation, Ensemble(X.shape[1], networks))
        self._posterior: Posterior = inspect_posterior(events, form, self.relevances_)
        return form

    def _likelihood_events(self, events: Events) -> Events:
        """Return positive weights that add up to the number of events that the sample is worth."""
        worth = effective_size(events.weights)
        events = without_negative_weights(events, self.notes_, self.n_jobs)
        if len(events) > self.max_events:
            n_all = len(events)
            events = _thinned(events, self.max_events, self._seed())
            worth = 1 / (1 / worth + 1 / effective_size(events.weights) - 1 / n_all)
            self.notes_.append(
                f"The posterior is that of {len(events):,} of the {n_all:,} events, drawn by "
                "weight, so its spread is wider than the whole sample's. max_events sets this."
            )
        return replace(events, weights=events.weights * (worth / events.weights.sum()))

    def _sample(self, rows: Rows, targets: Targets) -> tuple[list[list[Layers]], list[Draws]]:
        """Return each chain's drawn layers, and its record."""
        from hepmva.methods.neural.engine.sampling import Dynamics

        seed, hidden, n_inputs = self._seed(), sizes(self.hidden_layer_sizes), rows.X.shape[1]

        def untrained(chain: int) -> Layers:
            builder = Builder(self.activation, seed + chain)
            last = builder.output((n_inputs, *hidden)[-1], targets.constant)
            return (*builder.hidden(n_inputs, hidden), last)

        narrow = untrained(0)
        wide = padded(narrow, None)
        blueprint, prior = Blueprint.of(wide), Prior(wide, self.prior_width)
        rows = padded_rows(rows, wide, None)
        dynamics = Dynamics(blueprint, targets.loss, rows, self.max_events, self.device)
        noise = getattr(self, "noise", None)
        noise = None if noise is None else noise / targets.widths
        schedule = Schedule(self.n_warmup, self.n_draws, self.n_steps, noise)
        with progress.task("Drawing", self.n_chains * (self.n_warmup + self.n_draws)) as advance:

            def run(chain: int) -> Draws:
                start = padded(untrained(chain), None)
                given = prior, targets.loss, rows, schedule, seed + chain
                return run_chain(dynamics, start, *given, advance)

            chains = thread_map(run, range(self.n_chains), self.n_jobs)
        drawn = [[unpadded(blueprint.layers(v), narrow) for v in one.vectors] for one in chains]
        return drawn, chains

    def _judge(self, drawn: list[list[Layers]], chains: list[Draws], X: Any, front: Front) -> None:
        """Judge the chains by predictions. Weights would not do: units can swap their roles."""
        from hepmva.methods.neural.engine.sampling import diagnose

        probes = X[np.linspace(0, len(X) - 1, _N_PROBES).astype(int)]
        margins = np.array([[outputs(one, probes, 1) for one in chain] for chain in drawn])
        if hasattr(self, "classes_") and margins.shape[3] > 1:  # Their common part means nothing.
            margins -= margins.mean(axis=3, keepdims=True)
        probe = np.arange(_N_PROBES)
        r_hats, sample_sizes = diagnose(margins[:, :, probe, probe % margins.shape[3]])
        self.r_hat_ = float(np.nan_to_num(r_hats, nan=np.inf).max())
        self.effective_sample_size_ = float(np.median(np.nan_to_num(sample_sizes)))
        self.n_divergent_ = sum(chain.n_divergent for chain in chains)
        self.acceptance_ = float(np.mean([chain.acceptance for chain in chains]))
        firsts: list[Any] = [layers[0] for chain in drawn for layers in chain]
        squares = np.mean([np.square(first.weights).mean(axis=1) for first in firsts], axis=0)
        self.relevances_ = shares_by_input(front.preparation, np.sqrt(squares) * X.std(axis=0))
        if self.r_hat_ > _WORRYING_R_HAT:
            self.notes_.append(
                f"For some events the chains disagree (R-hat above {_WORRYING_R_HAT}), so the "
                "spread is only approximate there. Raise n_steps, n_warmup and n_draws."
            )
        if self.n_divergent_ > 0.01 * self.n_chains * self.n_draws:
            self.notes_.append(
                "More than 1% of the trajectories diverged, so part of the posterior may be "
                "missed. Raise n_warmup, or use fewer units."
            )

    def _pictures(self, variables: Sequence[str]) -> list[Picture]:
        diagnostics = {
            "Largest R-hat of a prediction": self.r_hat_,
            "Median effective sample size of a prediction": round(self.effective_sample_size_),
            "Draws": self.n_chains * self.n_draws,
            "Divergent trajectories": self.n_divergent_,
            "Acceptance rate": self.acceptance_,
        }
        classes = list(map(str, getattr(self, "classes_", ())))
        return self._posterior.pictures(variables, classes, diagnostics)


@dataclass(eq=False, repr=False, kw_only=True)
class BayesianMLPClassifier(_BayesianMLP, Classifier):
    """Averages class probabilities over the posterior. docs/networks.md lists every option."""

    def predict_proba(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Return each class's probability, and with ``return_std`` its spread over the networks."""
        matrix = self._matrix(X)
        probabilities = class_columns(self.form_.predict(matrix, self.n_jobs))
        if not return_std:
            return probabilities
        spread = self.form_.extras(matrix, self.n_jobs)["error"]
        return probabilities, np.column_stack([spread, spread]) if spread.ndim == 1 else spread

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Return the most probable class, and with ``return_std`` that probability's spread."""
        if not return_std:
            return super().predict(X)
        probabilities, spreads = self.predict_proba(X, return_std=True)
        best = probabilities.argmax(axis=1)
        return self.classes_[best], spreads[np.arange(len(best)), best]


@dataclass(eq=False, repr=False, kw_only=True)
class BayesianMLPRegressor(_BayesianMLP, ErrorBars):
    """Averages predicted targets over the posterior. docs/networks.md lists every option.

    Args:
        noise: the standard deviation of the targets about the function. By default it is fitted.
    """

    noise: float | None = None


def _thinned(events: Events, n_kept: int, seed: int) -> Events:
    """Keep heavy events by priority sampling, which leaves every weighted sum unbiased."""
    # By class, so that a rare class of light events is not lost.
    lifts = (
        1 / np.sqrt(events.class_shares())[events.y] if events.n_classes else np.ones(len(events))
    )
    priorities = lifts * events.weights / (1 - np.random.default_rng(seed).random(len(events)))
    order = np.argpartition(-priorities, n_kept)
    kept, threshold = np.sort(order[:n_kept]), priorities[order[n_kept]]
    weights = np.maximum(events.weights[kept], threshold / lifts[kept])
    return replace(events.take(kept), weights=weights)


def _network(layers: Layers, targets: Targets, noises: np.ndarray) -> Network:
    if targets.loss != "squared_error":
        return targets.network(layers)
    last = layers[-1]
    assert isinstance(last, Dense)
    weights = np.hstack([last.weights, np.zeros_like(last.weights)])
    last = replace(last, weights=weights, biases=np.append(last.biases, np.log(noises)))
    return targets.network((*layers[:-1], last))
