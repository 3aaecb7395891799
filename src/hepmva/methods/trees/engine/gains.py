"""The gain of every cut on one feature, from running sums over its bins.

Cut j sends ``running[j] - moved`` left, where ``moved`` is zero or the missing values' sums.
`any_gains` is the definition. The others are vectorised forms of its commonest cases. They measure
each side's pull from the parent's value, since pull² / hessian itself would cancel in float32.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.jit import as_int, lean_kernel, part
from hepmva.compute.simd import add_lanes, full, load, to_float32, where
from hepmva.methods.trees.engine.state import NO_GAIN, Criterion, Objective, Rules

f32: Callable[[Any], float] = cast(Any, np.float32)
_TINY = 1e-30


@part
def large_enough(hessian: float, weight: float, square: float, rules: Rules) -> bool:
    """Say whether a leaf with these sums may exist."""
    return (
        (hessian > 0)
        & (weight > 0)
        & (weight * weight >= f32(rules.min_leaf_events) * square)
        & (hessian * weight >= f32(rules.min_leaf_hessian) * square)
    )


@part
def _penalty(weight: float, square: float, rules: Rules) -> float:
    return f32(rules.l2) * square / weight


@part
def _newton_terms(sums: NDArray, output: int, objective: Objective) -> tuple[float, float]:
    """Return an output's pull and hessian, after the L1 and L2 penalties."""
    rules, lanes, _ = objective
    weight, square = max(sums[lanes.weight], _TINY), sums[lanes.square]
    hessian = sums[lanes.n_outputs + output if lanes.own_hessians else lanes.hessian]
    pull = np.copysign(max(abs(sums[output]) - rules.l1, 0.0), sums[output])
    return pull, max(hessian, 0.0) + _penalty(weight, square, rules)


@part
def leaf_value(
    sums: NDArray, output: int, objective: Objective, lower: float, upper: float
) -> float:
    """Return the best value for a leaf with these real-valued sums; NaN if nothing tells."""
    pull, hessian = _newton_terms(sums, output, objective)
    return min(max(pull / hessian, lower), upper) if hessian > 0 else np.nan


@part
def _merit(sums: NDArray, objective: Objective, lower: float, upper: float) -> float:
    """Return minus the weighted impurity of a leaf, up to terms that no split changes."""
    rules, lanes, _ = objective
    merit = 0.0
    if rules.criterion == Criterion.NEWTON or rules.criterion == Criterion.SIGNIFICANCE:
        for output in range(lanes.n_outputs):
            pull, hessian = _newton_terms(sums, output, objective)
            if hessian > 0:
                value = min(max(pull / hessian, lower), upper)
                merit += (2 * pull - hessian * value) * value
        return merit
    total, largest = sums[lanes.hessian], 0.0
    for label in range(max(lanes.n_outputs, 2)):  # Of two classes, only the second has a lane.
        weight = sums[label] if label < lanes.n_outputs else total - sums[0]
        weight = min(max(weight, _TINY), total)
        merit += weight * np.log2(weight / total)
        largest = max(largest, weight)
    # Most cuts leave the number of mistakes as it is. Entropy breaks those ties.
    return largest + 1e-4 * merit if rules.criterion == Criterion.MISCLASSIFICATION else merit


@lean_kernel
def any_gains(
    running: NDArray,
    moved: NDArray,
    objective: Objective,
    monotone: int,
    lower: float,
    upper: float,
    floats: NDArray,
    gains: NDArray,
) -> None:
    """Fill ``gains`` for any criterion, penalty and constraint."""
    rules, lanes, units = objective
    n_lanes = lanes.width
    total = running[(len(gains) - 1) * n_lanes :]
    left, right = floats[:n_lanes], floats[n_lanes:]
    for lane in range(n_lanes):
        left[lane] = total[lane] * np.float64(units[lane])
    unsplit = _merit(left, objective, lower, upper)
    for cut in range(len(gains)):
        for lane in range(n_lanes):
            below = running[cut * n_lanes + lane] - moved[lane]
            left[lane] = below * np.float64(units[lane])
            right[lane] = (total[lane] - below) * np.float64(units[lane])
        gains[cut] = NO_GAIN
        if not (
            large_enough(left[lanes.hessian], left[lanes.weight], left[lanes.square], rules)
            and large_enough(right[lanes.hessian], right[lanes.weight], right[lanes.square], rules)
        ):
            continue
        if monotone:
            first = as_int(0)
            rise = leaf_value(right, first, objective, lower, upper)
            if monotone * (rise - leaf_value(left, first, objective, lower, upper)) < 0:
                continue
        merits = _merit(left, objective, lower, upper), _merit(right, objective, lower, upper)
        if rules.criterion != Criterion.SIGNIFICANCE:
            gains[cut] = max(merits[0] + merits[1] - unsplit, 0.0)
        elif max(merits) > unsplit:  # The merit is S² / (S + B), and one side is kept.
            gains[cut] = max(merits) - unsplit


@part
def paired_gains(running: NDArray, moved: NDArray, objective: Objective, gains: NDArray) -> None:
    """Fill ``gains`` for one output, equal weights and the L2 penalty, in the lanes' own units."""
    rules, _, units = objective
    end = 2 * (len(gains) - 1)
    all_pulls, all_hessians = running[end], running[end + 1]
    moved_pulls, moved_hessians = moved[0], moved[1]
    least = max(rules.min_leaf_events, rules.min_leaf_hessian) / units[1]
    too_little = np.int32(min(max(np.ceil(least) - 1, 0), 2**31 - 1))
    penalty, scale = f32(rules.l2) / units[1], units[0] / units[1] * units[0]
    value = f32(all_pulls) / (f32(all_hessians) + penalty)
    both_residuals = -value * penalty
    for cut in range(len(gains)):
        left = np.int32(running[2 * cut + 1] - moved_hessians)
        right = np.int32(all_hessians - left)
        curvature = f32(left) + penalty
        residual = f32(np.int32(running[2 * cut] - moved_pulls)) - value * curvature
        other = both_residuals - residual
        gain = residual * residual / curvature + other * other / (f32(right) + penalty)
        gain = max(gain + value * both_residuals, f32(0)) * scale
        gains[cut] = gain if min(left, right) > too_little else f32(NO_GAIN)


@part
def weighted_gains(running: NDArray, moved: NDArray, objective: Objective, gains: NDArray) -> None:
    """Fill ``gains`` for one output, any weights and the L2 penalty."""
    rules, _, units = objective
    lanes, start = (0, 1, 2, 3), as_int(0)
    totals = _picked(running, 4 * (len(gains) - 1), lanes)
    shifts, scales = _picked(moved, start, lanes), _picked(units, start, lanes)
    pull, hessian, weight, square = _scaled(totals, (0, 0, 0, 0), scales)
    whole_penalty = _penalty(weight, square, rules)
    value = pull / (hessian + whole_penalty)
    for cut in range(len(gains)):
        upto = running[4 * cut], running[4 * cut + 1], running[4 * cut + 2], running[4 * cut + 3]
        gain, allowed = value * value * whole_penalty, True
        for side in (_scaled(upto, shifts, scales), _scaled(_added(totals, shifts), upto, scales)):
            pull, hessian, weight, square = side
            penalty = _penalty(weight, square, rules)
            residual = pull - value * (hessian + penalty)
            gain += residual * residual / (hessian + penalty) - value * value * penalty
            allowed &= large_enough(hessian, weight, square, rules)
        gains[cut] = max(gain, f32(0)) if allowed else f32(NO_GAIN)


@part
def _added(a: tuple, b: tuple) -> tuple:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


@part
def _scaled(a: tuple, b: tuple, scales: tuple) -> tuple:
    """Return (a - b) * scales. The difference is taken in 32 bits, where it vectorises."""
    return (
        f32(np.int32(a[0] - b[0])) * scales[0],
        f32(np.int32(a[1] - b[1])) * scales[1],
        f32(np.int32(a[2] - b[2])) * scales[2],
        f32(np.int32(a[3] - b[3])) * scales[3],
    )


@lean_kernel
def vector_gains(running: NDArray, moved: NDArray, objective: Objective, gains: NDArray) -> None:
    """Fill ``gains`` for several outputs and the L2 penalty, eight outputs at a time."""
    rules, lanes, units = objective
    n_lanes, n_outputs = lanes.width, lanes.n_outputs
    end = (len(gains) - 1) * n_lanes
    zero, tiny = full(8, f32(0)), full(8, f32(_TINY))
    sizes = lanes.hessian, lanes.weight, lanes.square, lanes.square
    scales = units[sizes[0]], units[sizes[1]], units[sizes[2]], units[sizes[3]]
    totals, shifts = _picked(running, end, sizes), _picked(moved, as_int(0), sizes)
    whole = _scaled(totals, (0, 0, 0, 0), scales)
    whole_penalty = _penalty(whole[1], whole[2], rules)
    for first in range(0, n_outputs, 8):
        own = n_outputs + first
        is_output = load(_LANE_NUMBERS, 0, 8) < n_outputs - first
        pull_units, hessian_units = (
            where(is_output, load(units, first, 8), zero),
            load(units, own, 8),
        )
        all_pulls, moved_pulls = load(running, end + first, 8), load(moved, first, 8)
        all_hessians, moved_hessians = load(running, end + own, 8), load(moved, own, 8)
        curvature = full(8, whole[0])
        if lanes.own_hessians:
            curvature = to_float32(all_hessians) * hessian_units
        curvature = where(curvature > tiny, curvature, tiny) + whole_penalty
        values = where(curvature > tiny, to_float32(all_pulls) * pull_units / curvature, zero)
        squared_values = add_lanes(values * values)
        for cut in range(len(gains)):
            at = cut * n_lanes
            upto = _picked(running, at, sizes)
            left = _scaled(upto, shifts, scales)
            right = _scaled(_added(totals, shifts), upto, scales)
            if not (
                large_enough(left[0], left[1], left[2], rules)
                & large_enough(right[0], right[1], right[2], rules)
            ):
                gains[cut] = NO_GAIN
                continue
            pulls = load(running, at + first, 8) - moved_pulls
            hessians = load(running, at + own, 8) - moved_hessians
            gain, penalties = zero, -whole_penalty
            for side in (left, right):
                penalty = _penalty(side[1], side[2], rules)
                curvature = full(8, side[0])
                if lanes.own_hessians:
                    curvature = to_float32(hessians) * hessian_units
                curvature = where(curvature > tiny, curvature, tiny) + penalty
                residuals = to_float32(pulls) * pull_units - values * curvature
                gain = gain + where(curvature > tiny, residuals * residuals / curvature, zero)
                penalties += penalty
                pulls, hessians = all_pulls - pulls, all_hessians - hessians
            so_far = gains[cut] if first else f32(0)
            so_far += add_lanes(gain) - squared_values * penalties
            gains[cut] = so_far if first + 8 < n_outputs else max(so_far, f32(0))


_LANE_NUMBERS = np.arange(8, dtype=np.int32)


@part
def _picked(sums: NDArray, at: int, lanes: tuple) -> tuple:
    return (
        sums[np.uint64(at + lanes[0])],
        sums[np.uint64(at + lanes[1])],
        sums[np.uint64(at + lanes[2])],
        sums[np.uint64(at + lanes[3])],
    )
