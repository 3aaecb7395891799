"""The best split of one node on one feature."""

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import as_int, lean_kernel, part, spliced
from hepmva.compute.simd import load, mask_bits, trailing_zeros
from hepmva.methods.trees.engine.fixed_point import draw
from hepmva.methods.trees.engine.gains import any_gains, paired_gains, vector_gains, weighted_gains
from hepmva.methods.trees.engine.histograms import (
    accumulate_bins,
    list_occupied,
    tally_feature,
    tally_summary,
)
from hepmva.methods.trees.engine.state import NO_GAIN, Criterion, Objective, Sample, Scratch


@lean_kernel
def search_features(
    sample: Sample,
    objective: Objective,
    scratch: Scratch,
    thread: int,
    node: np.void,
    spans: NDArray,
    histograms: NDArray,
    features: NDArray,
    share: tuple[int, int],
    seed: int,
    splits: NDArray,
    left_sums: NDArray,
) -> None:
    """Fill in ``splits[f]`` and ``left_sums[f]`` for the ``features`` in the range ``share``."""
    for feature in features:
        if share[0] <= feature < share[1]:
            histogram = histograms[max(node["slot"], 0), feature]
            if len(sample.summaries.left):
                histogram = sample.summaries.histograms[node["summary"], feature]
            split = splits[feature]
            split["feature"] = feature
            _search_feature(
                sample,
                objective,
                scratch,
                thread,
                node,
                spans,
                histogram[: len(histogram) * (node["slot"] >= 0)],
                seed + feature,
                split,
                left_sums[feature],
            )


@spliced
def _search_feature(
    sample: Sample,
    objective: Objective,
    scratch: Scratch,
    thread: int,
    node: np.void,
    spans: NDArray,
    histogram: NDArray,
    seed: int,
    split: np.void,
    left_sums: NDArray,
) -> None:
    """Fill in ``split``, whose feature is set, and the sums of its left side.

    ``histogram`` holds running sums over all bins. If it is empty the node's rows are read, and
    only the bins that they occupy are visited, which is what makes small nodes cheap.
    """
    feature, n_lanes = split["feature"], objective.lanes.width
    n_bins, categorical = sample.n_bins[feature], sample.categorical[feature]
    running, bins, n_points = histogram, scratch.bins[thread, :0], n_bins
    if categorical or len(histogram) == 0:
        cells, occupied = scratch.cells[thread], scratch.occupied[thread]
        for shard in range(len(spans)):
            rows = sample.rows[node["depth"] & 1, spans[shard, 0] : spans[shard, 1]]
            if len(sample.wide_columns):
                tally_feature(sample.wide_columns[feature], sample.sums, rows, cells, occupied)
            else:
                tally_feature(sample.by_row[:, feature], sample.sums, rows, cells, occupied)
        if len(sample.summaries.left):
            summary = sample.summaries.histograms[node["summary"], feature]
            tally_summary(summary, n_bins, n_lanes, cells, occupied)
        n_points = list_occupied(occupied, cells, n_bins, n_lanes, scratch.bins[thread])
        running, bins = scratch.running[thread], scratch.bins[thread, :n_points]
        if categorical:
            _sort_categories(cells, bins, objective, scratch.gains[thread])
        accumulate_bins(cells, bins, n_lanes, running)
    split["gain"] = NO_GAIN
    if n_points < 2:
        return

    gains, nothing = scratch.gains[thread, :n_points], scratch.cells[thread]
    has_missing = not categorical and _bin_at(bins, as_int(0)) == 0
    has_missing = has_missing and not _equal(running, nothing, n_lanes)
    best, limits = 0, (sample.monotone[feature], node["lower"], node["upper"])
    for missing_right in range(1 + has_missing):
        moved = running if missing_right else nothing
        _fill_gains(running, moved, objective, limits, scratch.floats[thread], gains)
        if has_missing:
            gains[0] = NO_GAIN  # Missing against the rest is the last cut with missing right.
        point = _pick_cut(gains, objective.rules.n_random_cuts, seed)
        if gains[point] > split["gain"]:
            best, split["gain"], split["missing_left"] = point, gains[point], not missing_right
            for lane in range(n_lanes):
                left_sums[lane] = running[point * n_lanes + lane] - moved[lane]
    if split["gain"] == NO_GAIN:
        return

    total = running[(n_points - 1) * n_lanes :]
    left_share = left_sums[objective.lanes.weight] / total[objective.lanes.weight]
    if objective.rules.criterion == Criterion.GAIN_RATIO:
        right_share = 1 - left_share
        split["gain"] /= -left_share * np.log2(left_share) - right_share * np.log2(right_share)
    if categorical:
        _set_categories(split, bins, best, left_share, left_sums, total)
        return
    if not has_missing:
        split["missing_left"] = left_share > 0.5
    after = best + 1
    while after < n_points and _equal(
        running[after * n_lanes :], running[best * n_lanes :], n_lanes
    ):
        after += 1
    # Cut in the middle of any empty bins.
    is_last = after == n_points
    split["cut"] = n_bins - 1 if is_last else (_bin_at(bins, best) + _bin_at(bins, after) - 1) // 2
    split["cut"] = max(split["cut"], 1)


@part
def _bin_at(bins: NDArray, point: int) -> int:
    return as_int(bins[point]) if len(bins) else point


@part
def _equal(first: NDArray, second: NDArray, n_lanes: int) -> bool:
    for lane in range(n_lanes):  # noqa: SIM110  # numba has no all() over generators.
        if first[lane] != second[lane]:
            return False
    return True


@spliced
def _fill_gains(
    running: NDArray,
    moved: NDArray,
    objective: Objective,
    limits: tuple,
    floats: NDArray,
    gains: NDArray,
) -> None:
    rules, lanes, _ = objective
    monotone, lower, upper = limits
    constrained = monotone != 0 or lower > -np.inf or upper < np.inf
    if rules.criterion != Criterion.NEWTON or rules.l1 > 0 or constrained:
        any_gains(running, moved, objective, monotone, lower, upper, floats, gains)
    elif lanes.n_outputs > 1 or lanes.own_hessians:
        vector_gains(running, moved, objective, gains)
    elif lanes.width == 2:
        paired_gains(running, moved, objective, gains)
    else:
        weighted_gains(running, moved, objective, gains)


@part
def _pick_cut(gains: NDArray[np.float32], n_random_cuts: int, seed: int) -> int:
    """Return the first best of all cuts, or the best of a few drawn from the allowed range."""
    if n_random_cuts:
        first, last = 0, len(gains) - 1
        while first < last and gains[first] == NO_GAIN:
            first += 1
        while first < last and gains[last] == NO_GAIN:
            last -= 1
        best = first
        for attempt in range(n_random_cuts):
            point = first + as_int(draw(seed, attempt) % np.uint64(last - first + 1))
            if attempt == 0 or gains[point] > gains[best]:
                best = point
        return best
    as_integers = gains.view(np.int32)  # They sort alike, and an integer maximum vectorises.
    largest = as_integers[0]
    for point in range(len(gains)):
        largest = max(largest, as_integers[point])
    for start in range(0, len(gains), 32):
        found = mask_bits(load(as_integers, start, 32) == largest)
        if found != 0:
            return min(start + as_int(trailing_zeros(found)), len(gains) - 1)
    return 0


@lean_kernel
def _sort_categories(cells: NDArray, bins: NDArray, objective: Objective, keys: NDArray) -> None:
    """Order categories by their mean pull, for the output on which they differ most.

    With one output, the best subset is then a cut in this order (Fisher 1958).
    """
    rules, lanes, units = objective
    n_lanes, widest, chosen, chosen_mean = lanes.width, -1.0, 0, 0.0
    for output in range(lanes.n_outputs):
        pulls = hessians = squares = 0.0
        for code in bins:
            pull = cells[code * n_lanes + output] * np.float64(units[output])
            hessian = max(cells[code * n_lanes + lanes.hessian], 1) * np.float64(
                units[lanes.hessian]
            )
            pulls, hessians, squares = pulls + pull, hessians + hessian, squares + pull**2 / hessian
        if squares - pulls**2 / hessians > widest:
            widest, chosen, chosen_mean = squares - pulls**2 / hessians, output, pulls / hessians
    for position in range(len(bins)):
        code = bins[position]
        hessian = max(cells[code * n_lanes + lanes.hessian], 1) * np.float64(units[lanes.hessian])
        pull = cells[code * n_lanes + chosen] * np.float64(units[chosen])
        key = (pull - chosen_mean * hessian) / (hessian + rules.l2)
        place = position
        while place > 0 and keys[place - 1] > key:
            keys[place], bins[place] = keys[place - 1], bins[place - 1]
            place -= 1
        keys[place], bins[place] = key, code


@part
def _set_categories(
    split: np.void, bins: NDArray, last: int, left_share: float, left_sums: NDArray, total: NDArray
) -> None:
    """List the side without missing values, or else the smaller side, as the left one."""
    swap = left_share > 0.5
    for point in range(len(bins)):
        if bins[point] == 0:
            swap = point <= last
    members = split["left_categories"]
    members[:] = 0
    for code in bins[last + 1 :] if swap else bins[: last + 1]:
        members[code >> 6] |= np.uint64(1) << np.uint64(code & 63)
    if swap:
        for lane in range(len(left_sums)):
            left_sums[lane] = total[lane] - left_sums[lane]
    split["missing_left"], split["cut"] = False, 0
