"""What clusterers show in a report."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hepmva.methods.clustering.linkage import cut
from hepmva.methods.events import Events
from hepmva.methods.thinning import thinned_rows
from hepmva.models.form import Floats
from hepmva.pictures import Bars, Curves, Matrix, Picture, Series

_PROFILE_EVENTS, _DRAWN_EVENTS = 20_000, 1500
_MOST_CLUSTERS, _MOST_COLOURS, _MOST_INPUTS, _MOST_BRANCHES = 20, 8, 25, 16


@dataclass(frozen=True)
class Overview:
    """The little that pictures need of the training events."""

    shares: Floats
    profiles: Floats  # (inputs, clusters) means, in standard deviations from the overall mean.
    projected: Floats
    labels: NDArray

    @classmethod
    def of(
        cls, events: Events, labels: NDArray, shares: Floats, rng: np.random.Generator
    ) -> "Overview":
        rows, weights = thinned_rows(events.weights, _PROFILE_EVENTS, rng)
        points, labels = events.X[rows], labels[rows]
        mean = np.average(points, axis=0, weights=weights)
        covariance = ((points - mean).T * weights) @ (points - mean) / weights.sum()
        memberships = weights * (labels == np.arange(min(len(shares), _MOST_CLUSTERS))[:, None])
        sums, widths = memberships.sum(axis=1), np.sqrt(np.abs(covariance.diagonal()))
        means = (memberships @ points).T / np.where(sums > 0, sums, np.nan)
        profiles = (means - mean[:, None]) / np.where(widths > 0, widths, 1)[:, None]
        drawn, _ = thinned_rows(np.maximum(weights, 0), _DRAWN_EVENTS, rng)
        drawn = drawn[weights[drawn] > 0]
        axes = np.linalg.eigh(covariance)[1][:, :-3:-1]
        projected = np.zeros((len(drawn), 2))
        projected[:, : axes.shape[1]] = (points[drawn] - mean) @ axes
        return cls(shares, profiles, projected, labels[drawn])

    def pictures(self, names: Sequence[str]) -> list[Picture]:
        shown = self.profiles.shape[1]
        only = f" The first {shown} clusters are shown." if shown < len(self.shares) else ""
        contrasts = np.nan_to_num(self.profiles) ** 2 @ self.shares[:shown]
        inputs = np.argsort(-contrasts, kind="stable")[:_MOST_INPUTS]
        reach = float(np.clip(np.abs(np.nan_to_num(self.profiles)).max(), 0.1, 3))
        sizes = Bars(
            title="Cluster sizes",
            caption=f"Each cluster's share of the net weight.{only}",
            labels=[f"Cluster {number}" for number in range(shown)],
            values=self.shares[:shown],
            value_label="Share of the weight",
        )
        profiles = Matrix(
            title="Cluster profiles",
            caption="How far each cluster's mean lies from the mean of all events. The inputs "
            f"that separate the clusters most come first.{only}",
            rows=[names[column] for column in inputs],
            columns=[str(number) for number in range(shown)],
            values=self.profiles[inputs],
            value_label="Standard deviations from the mean",
            value_range=(-reach, reach),
            column_label="Cluster",
        )
        return [profiles, self._projection(), sizes]

    def _projection(self) -> Picture:
        colours = np.minimum(self.labels, _MOST_COLOURS - 1)
        series = []
        for colour in np.unique(colours).tolist():
            is_rest = colour == _MOST_COLOURS - 1 < len(self.shares) - 1
            x, y = self.projected[colours == colour].T
            label = "Other clusters" if is_rest else f"Cluster {colour}"
            series.append(Series(label, x, y, "points", colour=colour))
        return Curves(
            title="Clusters in projection",
            caption="Events drawn by their positive weight, on the two directions of greatest "
            "spread. Clusters that overlap here may be apart in other directions.",
            x_label="First principal component",
            y_label="Second principal component",
            series=series,
        )


def dendrogram_picture(merges: Floats, labels: NDArray, weights: Floats, linkage: str) -> Picture:
    """Draw the last merges. Each branch at the bottom is named by its share of the weight."""
    n_leaves = len(labels)
    first = max(0, n_leaves - _MOST_BRANCHES)
    members = cut(merges, n_leaves - first)
    shares = np.bincount(members, weights) / weights.sum()
    names: list[str] = []
    links: dict[int, list[Floats]] = {}

    def place(node: int) -> tuple[float, float, int]:
        """Draw a node's links, and return its x, height and cluster (−1 if it has several)."""
        if node < n_leaves + first:
            while node >= n_leaves:
                node = int(merges[node - n_leaves, 0])
            names.append(
                f"{shares[members[node]]:.0%}" if shares[members[node]] >= 0.005 else "<1%"
            )
            inside = labels[members == members[node]]
            return len(names) - 1, 0.0, int(inside[0]) if np.ptp(inside) == 0 else -1
        *children, height, _ = merges[node - n_leaves]
        (x0, y0, left), (x1, y1, right) = (place(int(child)) for child in children)
        cluster = left if left == right else -1
        for x, y, owner in ((x0, y0, left), (x1, y1, right)):
            links.setdefault(owner, []).append(np.array([[x, x, np.nan], [y, height, np.nan]]))
        links.setdefault(cluster, []).append(np.array([[x0, x1, np.nan], [height, height, np.nan]]))
        return (x0 + x1) / 2, height, cluster

    place(2 * n_leaves - 2)
    series = []
    for cluster in sorted(links):
        x, y = np.hstack(links[cluster])
        if cluster < 0:
            series.append(Series("", x, y, "dashed", colour=min(labels.max() + 1, _MOST_COLOURS)))
        else:
            series.append(Series(f"Cluster {cluster}", x, y, colour=cluster))
    return Curves(
        title="Dendrogram",
        caption="The last merges, each at its distance. Dashed ones would join the clusters that "
        "are kept. A long stretch without a merge marks a natural number of clusters.",
        x_label="Branches, by their share of the weight",
        y_label=f"Distance ({linkage} linkage)",
        series=series,
        x_names=names,
        y_range=(0, 1.4 * merges[:, 2].max(initial=0) or 1),  # Room for the legend.
    )
