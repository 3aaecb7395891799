"""Neural networks against scikit-learn, PyTorch, LightGBM, TMVA's figure and NumPyro."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import log_loss

import hepmva
from benchmarks.harness import PUBLIC_DATA, public_file, race, verdict
from benchmarks.samples import classes, real_classification_sets, terascale
from hepmva.compute.threads import thread_count
from hepmva.methods.neural.engine import runtime
from hepmva.metrics import roc_auc

# What scikit-learn and a PyTorch script do: every epoch, on all events, at one rate.
PLAIN = {"activation": "relu", "scaling": "standard", "early_stopping": False, "average": False}
PLAIN |= {"learning_rate": "constant", "learning_rate_init": 0.001, "n_jobs": 1, "device": "cpu"}


def run() -> None:
    mlp_speed()
    mlp_terascale()
    mlp_quality()
    cnn_speed()
    bnn_speed()
    bnn_large()
    devices()


def mlp_speed() -> None:
    from sklearn.neural_network import MLPClassifier
    from torch import nn

    X, y = classes(120_000, 28)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    X, X_test, y, y_test = X[:100_000], X[100_000:], y[:100_000], y[100_000:]
    shared = {"hidden_layer_sizes": (64, 64), "batch_size": 256, "max_iter": 20, "alpha": 0}
    ours = hepmva.MLPClassifier(**shared, **PLAIN, embedding_size=0)
    theirs = MLPClassifier(**shared, tol=0, n_iter_no_change=20, random_state=0)

    def network() -> Any:
        hidden = nn.Linear(28, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()
        return nn.Sequential(*hidden, nn.Linear(64, 1))

    _compile(lambda: ours.fit(X[:1000], y[:1000]))
    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    race(
        "MLP 28-64-64-1, 20 epochs of 100k events, batch 256",
        {
            "hepmva": lambda: ours.fit(X, y),
            "scikit-learn": lambda: theirs.fit(X, y),
            "PyTorch": lambda: _Torch(network).fit(X, y, 20, 256),
        },
        target={"scikit-learn": 3, "PyTorch": 8},
        quality=partial(_auc, X_test, y_test),
    )
    table = {f"x{k}": X[:20_000, k] for k in range(8)} | {"label": y[:20_000]}
    runtime._compiled.cache_clear()
    before = len(runtime.compile_seconds)
    hepmva.Study(table=table, target="label", methods={"mlp": {"max_iter": 2}}).run()
    programs = runtime.compile_seconds[before:]
    measured = f"5 folds compile {len(programs)} programs in {sum(programs):.1f} s"
    verdict(measured, "one to train and one to validate", len(programs) <= 2)


def mlp_terascale() -> None:
    print("\nDefault MLP on the Terascale sample, 1 thread")
    if not public_file("hzz4l/terascale"):
        return
    X, X_test, y, y_test = terascale()
    runtime._compiled.cache_clear()
    start = time.perf_counter()
    fitted = hepmva.MLPClassifier(n_jobs=1, device="cpu").fit(X, y)
    seconds, auc = time.perf_counter() - start, roc_auc(y_test, fitted.predict_proba(X_test)[:, 1])
    measured = f"AUC {auc:.4f} in {seconds:.1f} s, compilation included"
    verdict(measured, "0.774 in 5 s", auc >= 0.774 and seconds <= 5)


def mlp_quality() -> None:
    from lightgbm import LGBMClassifier

    print("\nLog loss with default settings: MLP, LightGBM")
    if not public_file("physics"):
        return
    ratios = []
    for name, splits in real_classification_sets():
        if any((PUBLIC_DATA / "uci").glob(f"*{name}*_R.dat.gz")):  # Not physics.
            continue
        X, X_test, y, y_test = splits[0]
        models = hepmva.MLPClassifier(device="cpu"), LGBMClassifier(verbose=-1)
        ours, theirs = (log_loss(y_test, one.fit(X, y).predict_proba(X_test)) for one in models)
        print(f"  {name:<24}{ours:>9.4f}{theirs:>9.4f}", flush=True)
        ratios.append(ours / theirs)
    mean = float(np.exp(np.log(ratios).mean()))
    verdict(f"geometric mean {mean:.3f} of LightGBM's", "below 1", mean < 1)


def cnn_speed() -> None:
    from torch import nn

    images, y = _prong_images(7000)
    X, X_test, y, y_test = images[:5000], images[5000:], y[:5000], y[5000:]
    ours = hepmva.CNNClassifier(**PLAIN, batch_size=64, max_iter=5, alpha=0)

    def network() -> Any:
        import torch

        def stage(n_channels: int, n_filters: int) -> tuple[Any, ...]:
            pooling = nn.MaxPool2d(2, ceil_mode=True)
            return nn.Conv2d(n_channels, n_filters, 3, padding=1), nn.ReLU(), pooling

        dense = nn.Flatten(), nn.Linear(7 * 7 * 32, 64), nn.ReLU(), nn.Linear(64, 1)
        layers = nn.Sequential(nn.Unflatten(1, (1, 25)), *stage(1, 16), *stage(16, 32), *dense)
        return layers.to(memory_format=torch.channels_last)  # Its faster layout on a CPU.

    _compile(lambda: ours.fit(X[:200], y[:200]))
    race(
        "CNN of 16 and 32 filters, 5 epochs of 5k images of 25 x 25, batch 64",
        {"hepmva": lambda: ours.fit(X, y), "PyTorch": lambda: _Torch(network).fit(X, y, 5, 64)},
        target=1,
        quality=partial(_auc, X_test, y_test),
    )


def bnn_speed() -> None:
    """Both sample the same model, and are judged by one estimator on the same 64 predictions."""
    from hepmva.methods.neural.engine.sampling import diagnose

    X, y = classes(500, 8)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    probes = X[np.linspace(0, len(X) - 1, 64).astype(int)]

    def ours() -> np.ndarray:
        options = {"n_chains": 2, "n_networks": 400, "n_jobs": 1, "device": "cpu"}
        form = hepmva.BayesianMLPClassifier(**options, scaling="standard").fit(X, y).form_
        margins = [one.margins(form.last_inputs(probes)) for one in form.steps[-1].members]
        return np.reshape(margins, (2, 200, 64))

    print("\nBNN 8-16-1 on 500 events, 2 chains in turn, warm-up and compilation included")
    rates = []
    for name, sample in {"hepmva": ours, "NumPyro NUTS": lambda: _nuts(X, y, probes)}.items():
        start = time.perf_counter()
        draws = sample()
        seconds = time.perf_counter() - start
        r_hats, sizes = diagnose(draws)
        rates.append(np.median(sizes) / seconds)
        figures = f"median ESS {np.median(sizes):.0f}, worst R-hat {r_hats.max():.2f}"
        print(f"  {name:<24}{seconds:>9.3f} s  {figures}", flush=True)
    verdict(f"{rates[0] / rates[1]:.2f}x NumPyro in ESS a second", "2x", rates[0] >= 2 * rates[1])


def bnn_large() -> None:
    print(f"\nDefault BNN on 10k events x 8 variables, {thread_count(None)} threads")
    X, y = classes(10_000, 8)
    start = time.perf_counter()
    fitted = hepmva.BayesianMLPClassifier(device="cpu").fit(X, y)
    seconds = time.perf_counter() - start
    figures = f"median ESS {fitted.effective_sample_size_:.0f}, worst R-hat {fitted.r_hat_:.2f}"
    verdict(f"{seconds:.1f} s, {figures}", "60 s", seconds < 60)


def devices() -> None:
    """The same fits on a GPU and on one CPU thread, after compiling."""
    if runtime.find_device("auto").platform != "gpu":
        print("\nThe GPU comparison is skipped: JAX finds none.")
        return
    table, images = classes(220_000, 28), _prong_images(12_000)
    fixed = {"max_iter": 5, "early_stopping": False}
    wide = {"hidden_layer_sizes": (512, 512, 512), "batch_size": 2048}
    for title, model, (X, y) in [
        ("Default MLP, 5 epochs of 200k x 28", hepmva.MLPClassifier(**fixed), table),
        ("MLP of 3 x 512 units, the same", hepmva.MLPClassifier(**fixed, **wide), table),
        ("Default CNN, 5 epochs of 11k images", hepmva.CNNClassifier(**fixed), images),
        ("Default BNN, 2k x 8", hepmva.BayesianMLPClassifier(), classes(2200, 8)),
    ]:
        n_train, work = len(X) * 10 // 11, {}
        for device in ("gpu", "cpu"):
            one = clone(model).set_params(device=device, n_jobs=1)
            work[device.upper()] = partial(one.fit, X[:n_train], y[:n_train])
            work[device.upper()]()
        race(f"{title}, AUC", work, 1, partial(_auc, X[n_train:], y[n_train:]))


def _auc(X: np.ndarray, y: np.ndarray, model: Any) -> float:
    return roc_auc(y, model.predict_proba(X)[:, 1])


def _compile(fit: Callable[[], Any]) -> None:
    before = len(runtime.compile_seconds)
    fit()
    print(f"\nCompiling the next network took {sum(runtime.compile_seconds[before:]):.2f} s.")


class _Torch:
    """An eager PyTorch loop without a DataLoader, which would only slow it down."""

    def __init__(self, network: Callable[[], Any]) -> None:
        import torch

        torch.set_num_threads(1)
        torch.manual_seed(0)
        self._network = network()

    def fit(self, X: np.ndarray, y: np.ndarray, n_epochs: int, batch_size: int) -> "_Torch":
        import torch

        inputs, labels = torch.tensor(X), torch.tensor(y, dtype=torch.float32)
        optimiser = torch.optim.Adam(self._network.parameters())
        for _ in range(n_epochs):
            for rows in torch.randperm(len(X)).split(batch_size):
                optimiser.zero_grad()
                margins = self._network(inputs[rows])[:, 0]
                torch.binary_cross_entropy_with_logits(margins, labels[rows]).mean().backward()
                optimiser.step()
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        import torch

        score = self._network(torch.tensor(X)).sigmoid().detach().numpy()
        return np.hstack([1 - score, score])


def _prong_images(n_events: int) -> tuple[np.ndarray, np.ndarray]:
    """Return noisy images of one blob or of two near ones, scaled to unit variance."""
    rng, y = np.random.default_rng(0), np.arange(n_events) % 2
    first = rng.uniform(6, 18, (2, n_events, 1, 1))
    second = first + y[:, None, None] * rng.normal(0, 2, first.shape)
    rows, columns = np.mgrid[:25, :25]
    blobs = (np.exp(-((rows - r) ** 2 + (columns - c) ** 2) / 4) for r, c in (first, second))
    images = rng.poisson(3 * sum(blobs) + 0.1)
    return (images / images.std()).astype(np.float32), y


def _nuts(X: np.ndarray, y: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """Sample with NumPyro's default NUTS, in the non-centred form that suits it."""
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro.distributions import Bernoulli, Gamma, Normal
    from numpyro.infer import MCMC, NUTS

    def weights(name: str, usual: float, groups: tuple[int, ...], shape: tuple[int, ...]) -> Any:
        precision = numpyro.sample(f"{name} precision", Gamma(0.5, 0.5).expand(groups))
        return numpyro.sample(name, Normal().expand(shape)) * usual / jnp.sqrt(precision)

    def model() -> None:
        into, offsets = weights("into", 0.2, (8, 1), (8, 16)), weights("offsets", 1, (), (16,))
        out, bias = weights("out", 0.25, (), (16,)), numpyro.sample("bias", Normal(0, 3))
        numpyro.deterministic("probes", jnp.tanh(probes @ into + offsets) @ out + bias)
        numpyro.sample("y", Bernoulli(logits=jnp.tanh(X @ into + offsets) @ out + bias), obs=y)

    options = {"num_chains": 2, "chain_method": "sequential", "progress_bar": False}
    sampler = MCMC(NUTS(model), num_warmup=300, num_samples=500, **options)
    with jax.default_device(runtime.find_device("cpu")):  # One thread, as ours has.
        sampler.run(jax.random.key(0))
        return np.asarray(sampler.get_samples(group_by_chain=True)["probes"], np.float64)
