"""Dividing rows between training and testing, so that no event is on both sides."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hepmva.compute.hashing import mix64
from hepmva.data import spill
from hepmva.errors import HepmvaError
from hepmva.models.folds import HELD_OUT, FoldRule, Keys
from hepmva.study.gathering import hashed
from hepmva.study.outcome import Testing
from hepmva.study.plan import Plan
from hepmva.study.reading import SOURCE, Reading
from hepmva.study.remarks import Remarks
from hepmva.study.targets import Goal, Y

TRAINING = -1
_NOTABLE_SHARE = 0.01
_LARGE_PATTERN = 0.05
_FEW_KEYS = 20
_MOST_COMPARED = 200_000


@dataclass(frozen=True)
class Deal:
    """Model ``k`` is tested on ``folds == k``, and trained on all other rows.

    Attributes:
        keys: rows that share one stay together in the methods' inner splits.
        at_random: whether no saved model could repeat this deal, so that one is refitted.
    """

    testing: Testing
    n_models: int
    folds: NDArray[np.int32]
    keys: Keys
    at_random: bool = False

    def training(self, fold: int) -> NDArray[np.bool_]:
        """Mark the rows that this fold's model trains on."""
        return (self.folds != fold) | (self.testing == "none")


def unfilled_key(plan: Plan, reading: Reading, goal: Goal) -> str | None:
    """Name a sample or class in whose files the event key is a constant, if there is one."""
    if not plan.recipe.folds.key:
        return None
    groups = [(f"sample {one.name!r}", reading.samples, n) for n, one in enumerate(plan.samples)]
    if plan.targets:
        y = reading.rows.extras[Y]
        groups += [(f"class {name!r}", y, number) for number, name in enumerate(goal.classes)]
    for name, numbers, number in groups:
        rows = numbers == number
        keys = reading.rows.keys[rows]
        if _n_distinct(keys[:1000]) >= _FEW_KEYS:
            continue
        same_file = np.diff(reading.rows.extras[SOURCE][rows]) == 0
        next_event = same_file & (np.diff(reading.events[rows]) != 0)
        if (
            next_event.sum() >= 3
            and not np.diff(keys)[same_file].any()
            and _n_distinct(keys) < _FEW_KEYS
        ):
            return name
    return None


def deal(plan: Plan, reading: Reading, remarks: Remarks) -> tuple[Deal, Reading]:
    """Return the folds, and the rows without those that would leak into a test sample."""
    rule, rows = plan.recipe.folds, reading.rows
    if plan.study.has_test_sample:
        return _against_test_sample(plan, reading, remarks)
    if not rule.divides:  # Clusters and components must mean the same for all events.
        return Deal("none", 1, np.zeros(len(rows), np.int32), rows.keys), reading
    keys, folds, at_random = rows.keys, rows.folds, False
    if rule.key or rule.expression:
        _check_given_folds(rule, reading, remarks)
    elif at_random := _is_coarse(rows.values, keys):
        keys = _random_keys(reading, plan.study.seed)
        folds = rule.of_keys(keys)
        remarks.warnings.append(
            "The inputs take so few values that equal rows are natural, and there is no event key. "
            "Rows were dealt at random, and each saved model is refitted on all of them: for "
            "these rows, use scores.parquet instead of applying it."
        )
    elif (share := _largest_share(keys)) > _LARGE_PATTERN and share * len(keys) >= 10:
        remarks.warnings.append(
            f"{share:.0%} of the rows have the same inputs. With no event key they share a fold, "
            "so the model that scores them never saw their like. Name the event number (--event)."
        )
    if not rule.key and not at_random:
        remarks.notes.append(
            "There is no event key, so a hash of the inputs stands in for it. To score systematic "
            "variations in separate trees without a leak, train with one (--event)."
        )
    if rule.holdout is None:
        return Deal("k-fold", rule.n_folds, folds, keys, at_random), reading
    remarks.notes.append(
        "With a holdout there is one model. Its scores of the events that it trained on are "
        "biased, and scores.parquet leaves them out. Use folds to score every event."
    )
    return Deal("holdout", 1, _sides(folds == HELD_OUT, reading), keys, at_random), reading


def check_sides(dealt: Deal, reading: Reading, goal: Goal) -> None:
    """Raise unless every model has something of each class to train on, and there is a test."""
    y, weights = reading.rows.extras[Y], reading.weights
    numbers = y if goal.classes else np.zeros(len(y), np.intp)
    names = [f"Class {name!r}" for name in goal.classes] or ["The study"]
    by_fold = np.zeros((dealt.n_models + 1, len(names)))  # `TRAINING` is the last.
    for rows in spill.row_blocks(len(y), 64):
        cells = dealt.folds[rows] % len(by_fold) * len(names) + numbers[rows]
        by_fold += np.bincount(cells, weights[rows], by_fold.size).reshape(by_fold.shape)
    for fold in range(dealt.n_models):
        sums = (by_fold if dealt.testing == "none" else np.delete(by_fold, fold, 0)).sum(axis=0)
        if sums.min() <= 0:
            lacking = sums.argmin()
            where = f" for fold {fold}" if dealt.testing == "k-fold" else ""
            raise HepmvaError(
                f"{names[lacking]} has {(numbers == lacking).sum():,} row(s), and those left to "
                f"train on{where} have a total weight of {sums[lacking]:.6g}. Add events, cut a "
                "rare class away, or check the event key and the way of testing."
            )
    sums = by_fold[:TRAINING].sum(axis=0)
    if sums.min() <= 0:
        tested = dealt.folds != TRAINING
        raise HepmvaError(
            f"{names[sums.argmin()]} has no positive weight among the {tested.sum():,} test rows, "
            "so it cannot be judged. Test on more events, or use folds."
        )


def _is_coarse(values: tuple[NDArray, ...], keys: Keys) -> bool:
    """Whether rows repeat because every input has few values, and not because they were copied."""
    if _n_distinct(keys) >= len(keys) / 4:
        return False
    return all(_n_distinct(hashed([column])) <= 2 * len(keys) ** 0.5 for column in values)


def _n_distinct(keys: Keys) -> int:
    return int(np.count_nonzero(np.diff(np.sort(keys)))) + 1  # Far faster than np.unique.


def _random_keys(reading: Reading, seed: int) -> Keys:
    return mix64(reading.events.astype(np.uint64) ^ mix64(np.array([seed], np.uint64)))


def _largest_share(keys: Keys) -> float:
    keys = keys[:: -(-len(keys) // _MOST_COMPARED)]
    return np.unique(keys, return_counts=True)[1].max() / len(keys)


def _share_split(keys: Keys, folds: NDArray) -> float:
    """Return the share of rows that have the key of a row in another fold."""
    if (chosen := _telling_rows(keys)) is not None:
        keys, folds = keys[chosen], folds[chosen]
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    is_split = np.bincount(group, folds != folds[first][group]) > 0
    return float(is_split[group].mean())


def _share_copied(values: tuple[NDArray, ...], folds: NDArray) -> float:
    """Return the share of rows that have a copy in another fold."""
    if len(folds) > _MOST_COMPARED and (chosen := _telling_rows(hashed(values[:3]))) is not None:
        values, folds = tuple(spill.take(column, chosen) for column in values), folds[chosen]
    return _share_split(hashed(values), folds)


def _telling_rows(keys: Keys) -> NDArray[np.intp] | None:
    """Return all rows of a random share of the keys, or None if the keys are too few for that."""
    if len(keys) <= 2 * _MOST_COMPARED:
        return None
    rows = np.flatnonzero(mix64(keys) < np.uint64(2**64 // len(keys) * _MOST_COMPARED))
    return rows if abs(len(rows) / _MOST_COMPARED - 1) < 0.1 else None


def _check_given_folds(rule: FoldRule, reading: Reading, remarks: Remarks) -> None:
    rows = reading.rows
    if rule.holdout is None:
        sizes = np.bincount(rows.folds, minlength=rule.n_folds)
        if sizes.min() == 0 and (rule.expression or len(rows) > 20 * rule.n_folds):
            raise HepmvaError(
                f"With {rule.describe()}, fold {sizes.argmin()} is empty. Use fewer folds, or an "
                "event key or fold expression that takes more values, or no key (--event false)."
            )
    may_be_few = rule.key and _n_distinct(rows.keys[:1000]) < _FEW_KEYS
    if may_be_few and (n_keys := _n_distinct(rows.keys)) < min(_FEW_KEYS, len(rows) / 4):
        remarks.warnings.append(
            f"The event key {rule.key[0].name} takes only {n_keys} values, so the split is uneven. "
            "If it does not number events, name another (--event), or none (--event false)."
        )
    if rule.key and rule.expression:
        events = mix64(rows.keys) ^ rows.extras[SOURCE].astype(np.uint64)
        if _share_split(events, rows.folds) > 0:
            remarks.warnings.append(
                f"The fold expression {rule.expression.text} puts rows with the same event key "
                "into different folds. If they are one event, make it a function of the key."
            )
    if rows.counts is None:
        share = _share_copied(rows.values, rows.folds)
        if share > _NOTABLE_SHARE and _are_copies(rows.values, hashed(rows.values)):
            remarks.warnings.append(
                f"{share:.0%} of the rows have an exact copy in another fold. If they are the same "
                "events, the figures are too good: set event = false, and no fold_expression, to "
                "keep copies together."
            )


def _are_copies(values: tuple[NDArray, ...], hashes: Keys) -> bool:
    """Whether rows are equal much more often than independent columns would make them by chance."""
    if (n_twins := len(hashes) - _n_distinct(hashes)) <= 3:
        return False
    random = np.random.default_rng(0)
    columns = map(random.permutation, values)
    shuffled = hashed(spill.stored(columns) if any(map(spill.is_stored, values)) else [*columns])
    by_chance = len(shuffled) - _n_distinct(shuffled)
    return n_twins > 3 * by_chance + 3 and not _is_coarse(values, hashes)


def _against_test_sample(plan: Plan, reading: Reading, remarks: Remarks) -> tuple[Deal, Reading]:
    rows, keyed = reading.rows, bool(plan.recipe.folds.key)
    is_test = np.array([sample.settings.test for sample in plan.samples])[reading.samples]
    hashes = hashed(rows.values)
    coarse = _is_coarse(rows.values, hashes)
    # Numbering often starts anew in each file, so an equal key alone is no proof of one event.
    prints = mix64(rows.keys) ^ hashes if keyed and not _are_copies(rows.values, hashes) else hashes
    leaking = ~is_test & np.isin(prints, prints[is_test]) & (not coarse)
    if leaking.any():
        events = rows.keys ^ mix64(rows.extras[SOURCE].astype(np.uint64))
        leaking = ~is_test & np.isin(events, events[leaking])
        if leaking.sum() == (~is_test).sum():
            raise HepmvaError(
                "Every training event is also in the test sample. Test on other events, or use "
                "folds or a holdout."
            )
        remarks.warnings.append(
            f"{leaking.sum():,} training rows are of events that are also in the test sample, and "
            "were left out of the training."
        )
        reading, is_test = reading.keep(~leaking, "not in the test sample"), is_test[~leaking]
    keys = reading.rows.keys
    if keyed and (shared := np.isin(keys[is_test], keys[~is_test]).mean()) > _NOTABLE_SHARE:
        remarks.warnings.append(
            f"{shared:.0%} of the test rows have the event key of a training row, with other "
            "inputs. If these are parts of the same events, the figures are too good: use folds."
        )
    if coarse and not keyed:
        keys = _random_keys(reading, plan.study.seed)
    return Deal("test-sample", 1, _sides(is_test, reading), keys), reading


def _sides(is_test: NDArray[np.bool_], reading: Reading) -> NDArray[np.int32]:
    return spill.beside(reading.weights, np.where(is_test, np.int32(0), np.int32(TRAINING)))
