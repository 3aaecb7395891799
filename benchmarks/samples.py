"""Generated and public samples for the benchmarks."""

import gzip
from collections.abc import Iterator

import numpy as np
import pandas as pd
import uproot
from sklearn.model_selection import train_test_split

from benchmarks.harness import PUBLIC_DATA


def collisions(n_events: int, n_variables: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return float32 inputs with mixed shapes, and a non-linear function of them."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_events, n_variables), np.float32)
    strengths = 1 / np.sqrt(1 + np.arange(n_variables, dtype=np.float32))
    truth = X @ (0.4 * strengths) + 0.6 * X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2])
    truth += 0.5 * (np.abs(X[:, 3]) * X[:, 4] + X[:, 5] ** 2 - 1) - 0.4 * X[:, 6] * X[:, 7]
    X[:, 1::4] = np.exp(X[:, 1::4])  # Falling spectra, like momenta.
    return X, truth


def classes(n_events: int, n_variables: int, n_classes: int = 2, seed: int = 0) -> tuple:
    """Return `collisions` with overlapping classes."""
    X, truth = collisions(n_events, n_variables, seed)
    noisy = truth + np.random.default_rng(seed + 1).logistic(size=n_events)
    edges = 2.2 * np.tan(np.pi / 2 * (np.arange(1, n_classes) / n_classes - 0.5) * 1.3)
    return X, np.digitize(noisy, edges)


def signed_toy(n_events: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Two Gaussians in 6 dimensions, with a net weight of ``n_events`` a class.

    A quarter of the background's rows have weight -1, and cancel a bump of positive events that
    lies under the signal. The truth is `signed_toy_truth`.
    """
    rng = np.random.default_rng(seed)
    signal, background = (rng.normal(mean, 1, (n_events, 6)) for mean in (0.4, -0.4))
    bump = rng.normal(0.4, 0.5, (n_events, 6))
    counts = [n_events, 3 * n_events // 2, n_events // 2]
    y, weights = np.repeat([1, 0, 0], counts), np.repeat([1.0, 1.0, -1.0], counts)
    return np.vstack([signal, background, bump]), y, weights


def signed_toy_truth(n_events: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return points drawn from both classes of `signed_toy`, and their exact p(signal | x)."""
    rng = np.random.default_rng(seed)
    X = rng.normal(rng.choice([-0.4, 0.4], (n_events, 1)), 1, (n_events, 6))
    return X, 1 / (1 + np.exp(-0.8 * X.sum(axis=1)))


def terascale() -> tuple[np.ndarray, ...]:
    """Return training inputs, test inputs, training classes and test classes."""
    train, test = (
        pd.read_csv(PUBLIC_DATA / f"hzz4l/terascale/hzz4l_{part}.csv.gz")
        for part in ("train", "test")
    )
    y, y_test = (frame.pop("target").to_numpy(int) for frame in (train, test))
    return train.to_numpy(float), test.to_numpy(float), y, y_test


def real_classification_sets() -> Iterator[tuple[str, list[tuple[np.ndarray, ...]]]]:
    """Yield each public set's name and splits, laid out as in `terascale`.

    The UCI sets come with four published splits. Other sets keep a random quarter for testing.
    """
    yield "terascale", [terascale()]
    for name, (signal, background, left_out) in _ROOT_SETS.items():
        tables = [_only_tree(PUBLIC_DATA / "hzz4l" / path) for path in (signal, background)]
        kept = [
            c for c in tables[0] if c in tables[1] and not any(w in c.lower() for w in left_out)
        ]
        yield name, [_split(*(table[kept] for table in tables))]
    magic = pd.read_csv(PUBLIC_DATA / "physics/magic04.data.gz")
    is_gamma = magic.pop("class") == "g"
    yield "magic", [_split(magic[is_gamma], magic[~is_gamma])]
    higgs = [
        pd.read_csv(PUBLIC_DATA / f"physics/higgsml_train_sml_{c}.csv.gz") for c in ("sig", "bg")
    ]
    yield "higgsml", [_split(*(t.filter(regex="^(DER|PRI)_").replace(-999, np.nan) for t in higgs))]
    for folds in sorted((PUBLIC_DATA / "uci").glob("*_kfold.dat.gz")):
        name = folds.name.removesuffix("_kfold.dat.gz")
        if (PUBLIC_DATA / f"uci/{name}_R.dat.gz").exists():
            X, y = _uci(name)
            lines = gzip.decompress(folds.read_bytes()).splitlines()
            rows = [np.array(line.split(), int) for line in lines]
            pairs = zip(rows[::2], rows[1::2], strict=True)
            yield name, [(X[train], X[test], y[train], y[test]) for train, test in pairs]
    (X, y), (X_test, y_test) = (_uci(f"statlog-landsat_{part}") for part in ("train", "test"))
    yield "landsat", [(X, X_test, y, y_test)]


# Signal, background, and columns to leave out: psKD is a different constant in each sample.
_ROOT_SETS = {
    "cmsdas 8 TeV": ("cmsdas/sig_HZZ4l_8TeV.root", "cmsdas/bkg_ZZ4l_8TeV.root", ["weight"]),
    "cmsdas vbf": (
        "cmsdas/vbf13TeV.root",
        "cmsdas/ggf13TeV.root",
        ["weight", "pskd"],
    ),
    "rgs": ("rgs/pp13TeV_vv2H_2e2mu.root", "rgs/pp13TeV_gg2H_2e2mu.root", ["weight", "gen"]),
    "cms-open": (
        "cms-open-2e2mu/SMHiggsToZZTo4LTwoMuonsTwoElectronsSkim.root",
        "cms-open-2e2mu/ZZTo2e2muTwoMuonsTwoElectronsSkim.root",
        ["weight", "run"],
    ),
}


def _only_tree(path: object) -> pd.DataFrame:
    with uproot.open(path) as file:
        return pd.DataFrame(file[file.keys(cycle=False)[0]].arrays(library="np"))


def _split(signal: pd.DataFrame, background: pd.DataFrame) -> tuple[np.ndarray, ...]:
    X = np.vstack([signal.to_numpy(float), background.to_numpy(float)])
    y = np.repeat([1, 0], [len(signal), len(background)])
    return tuple(train_test_split(X, y, test_size=0.25, random_state=0, stratify=y))


def _uci(name: str) -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(PUBLIC_DATA / f"uci/{name}_R.dat.gz", sep="\t", index_col=0)
    y = table.pop("clase").to_numpy()
    return table.to_numpy(float), y
