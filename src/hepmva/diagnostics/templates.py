"""Binned templates of a score, and their files: ROOT histograms and a pyhf workspace."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hepmva.diagnostics.likelihood import Process, Response, discovery_significance
from hepmva.errors import HepmvaError
from hepmva.metrics.checks import Floats, numbers, refuse_nan, weights_for
from hepmva.pictures import Displayed

DATA_NAME = "data_obs"
SIDES = ("Up", "Down")


@dataclass(frozen=True, eq=False)
class Histogram:
    """The Σw and Σw² of each bin."""

    yields: Floats
    variances: Floats

    @classmethod
    def of(
        cls, score: ArrayLike, edges: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "Histogram":
        """Fill bins that include their lower edge. The outer ones take what lies beyond them."""
        scores, inner = numbers(score, "score"), checked_edges(edges)[1:-1]
        weights = weights_for(sample_weight, len(scores))
        refuse_nan(scores, weights, "score")
        return cls.of_bins(np.searchsorted(inner, scores, "right"), weights, len(inner) + 1)

    @classmethod
    def of_bins(cls, bins: NDArray[np.integer], weights: Floats, n_bins: int) -> "Histogram":
        """Fill from each event's bin number."""
        return cls(*(np.bincount(bins, w, n_bins).astype(float) for w in (weights, weights**2)))

    def __add__(self, other: "Histogram") -> "Histogram":
        return Histogram(self.yields + other.yields, self.variances + other.variances)

    def merged(self, starts: Sequence[int]) -> "Histogram":
        """Return wider bins, which start at these of its own."""
        return Histogram(*(np.add.reduceat(sums, starts) for sums in (self.yields, self.variances)))


@dataclass(frozen=True, eq=False)
class Template:
    """One sample's histograms.

    Attributes:
        variations: by name, the histogram shifted up and, unless it is to be mirrored, down.
    """

    name: str
    nominal: Histogram
    is_signal: bool = False
    variations: Mapping[str, Sequence[Histogram]] = field(default_factory=dict)

    def process(self) -> Process:
        """Return it with each variation split into a normalisation and a shape."""
        nominal = self.nominal.yields
        varied = self.variations.items()
        return Process(nominal, {name: _response(nominal, sides) for name, sides in varied})


class TemplateSet(Displayed):
    """The templates of a fit, with the data's count in each bin if it is to be looked at.

    A sample's negative bin keeps its sign, since raising it to 0 would bias the sum. Only a bin
    in which the whole background is not positive, as it is or in a variation, has no likelihood.
    It is joined to the bin below it. ``notes`` tell of both.
    """

    def __init__(
        self, edges: ArrayLike, templates: Iterable[Template], observed: ArrayLike | None = None
    ) -> None:
        given, all_edges = list(templates), checked_edges(edges)
        counts = None if observed is None else numbers(observed, "observed")
        _check(given, counts, len(all_edges) - 1)
        empty = [one.name for one in given if not one.nominal.variances.any()]
        self.notes = [f"{name} has no events, and is left out." for name in empty]
        kept = [one for one in given if one.name not in empty]
        if {one.is_signal for one in kept} != {True, False}:
            raise HepmvaError("A fit needs a signal and a background template that hold events.")
        starts = _positive_starts([one for one in kept if not one.is_signal])
        self.edges: Floats = all_edges[[*starts, -1]]
        self.observed = None if counts is None else np.add.reduceat(counts, starts)
        self.templates = [
            replace(
                one,
                name=name,
                nominal=one.nominal.merged(starts),
                variations={k: [h.merged(starts) for h in v] for k, v in one.variations.items()},
            )
            for one, name in zip(kept, _plain_names(kept), strict=True)
        ]
        if len(self.edges) < len(all_edges):
            gone = ", ".join(f"{edge:.6g}" for edge in np.setdiff1d(all_edges, self.edges))
            self.notes.append(
                f"Bins with an empty or negative background were joined to a neighbour, which "
                f"removes the edges at {gone}."
            )
        self.notes += [note for one in self.templates for note in _odd_bins(one)]

    def total(self, *, signal: bool) -> Histogram:
        """Return the sum of the signal's, or of the background's, nominal histograms."""
        first, *rest = (one.nominal for one in self.templates if one.is_signal == signal)
        return sum(rest, first)

    def significance(self, variations: Iterable[str] | None = None) -> float:
        """Return the fit's expected discovery significance, with all variations or only these.

        The background's simulation statistics always count.
        """
        backgrounds = [one.process() for one in self.templates if not one.is_signal]
        variances = self.total(signal=False).variances
        names = self.variations if variations is None else list(variations)
        return discovery_significance(self.total(signal=True).yields, backgrounds, variances, names)

    @property
    def variations(self) -> list[str]:
        """The names of all samples' variations."""
        return list(dict.fromkeys(name for one in self.templates for name in one.variations))

    def histograms(self) -> dict[str, Histogram]:
        """Return ``<sample>``, ``<sample>_<variation>Up`` and ``...Down``, and any ``data_obs``."""
        named = {}
        for one in self.templates:
            named[one.name] = one.nominal
            for name, sides in one.variations.items():
                mirror = Histogram(_response(one.nominal.yields, sides).down, one.nominal.variances)
                for side, histogram in zip(SIDES, [*sides, mirror], strict=False):
                    named[f"{one.name}_{name}{side}"] = histogram
        if self.observed is not None:
            named[DATA_NAME] = Histogram(self.observed, self.observed)
        return named

    def workspace(self) -> dict[str, Any]:
        """Return pyhf's JSON. Without data, it observes the expected signal and background."""
        expected = (self.total(signal=True) + self.total(signal=False)).yields
        observed = expected.clip(min=0) if self.observed is None else self.observed
        reach = float(np.ceil(10 / np.clip(self.significance(), 1e-6, 1)))  # Room for a limit.
        strength = {"name": "mu", "bounds": [[0.0, reach]], "inits": [1.0]}
        return {
            "channels": [{"name": "score", "samples": list(map(_sample_json, self.templates))}],
            "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": [strength]}}],
            "observations": [{"name": "score", "data": observed.tolist()}],
            "version": "1.0.0",
        }

    def write_workspace(self, path: str | os.PathLike[str]) -> None:
        """Write `workspace` as a JSON file."""
        Path(path).write_text(json.dumps(self.workspace(), indent=1) + "\n", encoding="utf-8")

    def write_root(self, path: str | os.PathLike[str]) -> None:
        """Write `histograms` into a new ROOT file, as TH1D with Σw²."""
        import uproot

        with uproot.recreate(Path(path).open("w+b")) as file:
            for name, histogram in self.histograms().items():
                file[name] = _th1(name, histogram, self.edges)


def checked_edges(edges: ArrayLike) -> Floats:
    """Return the edges of at least one bin."""
    values = np.asarray(edges, np.float64)
    if values.ndim != 1 or len(values) < 2 or not (np.diff(values) > 0).all():
        raise HepmvaError("edges must be at least two rising numbers, as in [0, 0.5, 0.9, 1].")
    return values


def _check(templates: Sequence[Template], observed: Floats | None, n_bins: int) -> None:
    if observed is not None and (len(observed) != n_bins or not (observed >= 0).all()):
        raise HepmvaError(f"observed must hold a count for each of the {n_bins} bins.")
    for one in templates:
        if any(len(sides) not in (1, 2) for sides in one.variations.values()):
            raise HepmvaError(f"Give each variation of {one.name!r} as (up,) or (up, down).")
        every = [one.nominal, *(side for sides in one.variations.values() for side in sides)]
        if any(np.shape(histogram.yields) != (n_bins,) for histogram in every):
            raise HepmvaError(f"Fill each histogram of {one.name!r} with the same {n_bins} bins.")


def _positive_starts(backgrounds: Sequence[Template]) -> list[int]:
    """Return where bins must start for the background to be positive in each, however varied."""
    totals = {"": sum(one.nominal.yields for one in backgrounds)}
    for name in {name for one in backgrounds for name in one.variations}:
        for place, side in enumerate(SIDES):
            totals[f" in {name}{side}"] = sum(
                [*one.variations.get(name, ()), one.nominal, one.nominal][place].yields
                for one in backgrounds
            )
    for where, yields in totals.items():
        if not np.sum(yields) > 0:
            raise HepmvaError(
                f"The background{where} sums to {np.sum(yields):.6g}, so it cannot be fitted. "
                "Check its weights and cuts."
            )
    table = np.array(list(totals.values()))
    starts = [table.shape[1]]
    for start in reversed(range(table.shape[1])):
        rest_is_positive = start == 0 or (table[:, :start].sum(axis=1) > 0).all()
        if rest_is_positive and (table[:, start : starts[-1]].sum(axis=1) > 0).all():
            starts.append(start)
    return starts[:0:-1]


def _plain_names(templates: Sequence[Template]) -> list[str]:
    """Return names that ROOT takes as they are, and that no two histograms share."""
    names, taken = [], {DATA_NAME}
    for one in templates:
        name = re.sub(r"\W+", "_", one.name, flags=re.ASCII).strip("_") or "sample"
        endings = ["", *(f"_{variation}{side}" for variation in one.variations for side in SIDES)]
        while any(name + ending in taken for ending in endings):
            name += "_"
        names.append(name)
        taken |= {name + ending for ending in endings}
    return names


def _odd_bins(template: Template) -> list[str]:
    nominal = template.nominal
    odd = {"negative": nominal.yields < 0, "empty": nominal.variances == 0}
    return [
        f"{template.name} is {kind} in bin {', '.join(map(str, np.flatnonzero(bins) + 1))}, and "
        "is written so."
        for kind, bins in odd.items()
        if bins.any()
    ]


def _response(nominal: Floats, sides: Sequence[Histogram]) -> Response:
    total = nominal.sum()
    factors = [side.yields.sum() / total if total else 0.0 for side in sides]
    if min(factors) <= 0:  # A normalisation must be positive, so the shape takes it all.
        factors = [1.0] * len(sides)
    shapes = [side.yields / factor for side, factor in zip(sides, factors, strict=True)]
    if len(sides) == 1:
        mirrored = 2 * nominal - shapes[0]
        shapes.append(np.where(nominal >= 0, mirrored.clip(min=0), mirrored))
        factors.append(1 / factors[0])
    return Response(float(factors[0]), float(factors[1]), shapes[0], shapes[1])


def _sample_json(template: Template) -> dict[str, Any]:
    nominal = template.nominal
    modifiers: list[tuple[str, str, Any]] = [("mu", "normfactor", None)]
    if not template.is_signal:
        modifiers = [("staterror", "staterror", np.sqrt(nominal.variances).tolist())]
    for name, one in template.process().responses.items():
        modifiers.append((name, "normsys", {"hi": one.factor_up, "lo": one.factor_down}))
        if not np.allclose([one.shape_up, one.shape_down], nominal.yields, rtol=1e-9, atol=0):
            shapes = {"hi_data": one.shape_up.tolist(), "lo_data": one.shape_down.tolist()}
            modifiers.append((name, "histosys", shapes))
    return {
        "name": template.name,
        "data": nominal.yields.tolist(),
        "modifiers": [{"name": name, "type": kind, "data": data} for name, kind, data in modifiers],
    }


def _th1(name: str, histogram: Histogram, edges: Floats) -> Any:
    from uproot.writing.identify import to_TAxis, to_TH1x

    yields, variances, centres = histogram.yields, histogram.variances, (edges[1:] + edges[:-1]) / 2
    return to_TH1x(
        fName=None,
        fTitle=name,
        data=np.pad(yields, 1),
        fEntries=yields.sum() ** 2 / (variances.sum() or 1),
        fTsumw=yields.sum(),
        fTsumw2=variances.sum(),
        fTsumwx=yields @ centres,
        fTsumwx2=yields @ centres**2,
        fSumw2=np.pad(variances, 1),
        fXaxis=to_TAxis("xaxis", "score", len(yields), edges[0], edges[-1], fXbins=edges),
    )
