"""Settling a study's inputs once their values are known."""

from dataclasses import replace

import numpy as np

from hepmva.data import spill
from hepmva.models.recipe import Recipe, Variable
from hepmva.study.gathering import hashed
from hepmva.study.markers import find_markers
from hepmva.study.outcome import Marker
from hepmva.study.plan import Plan, no_variables_error
from hepmva.study.reading import SOURCE, Reading
from hepmva.study.remarks import Remarks
from hepmva.study.screening import Screen, suspicious_name
from hepmva.study.targets import Y


def settle_variables(plan: Plan, reading: Reading, remarks: Remarks) -> tuple[Recipe, Reading]:
    """Find markers and labels. Drop unfit default variables, and flag the user's own."""
    rows = reading.rows
    recipe = plan.recipe.learn(rows)
    screen = Screen(rows.extras[SOURCE], rows.extras[Y])
    remarks.left_out |= plan.left_out
    n_nested = sum(block.columns.size for block in plan.blocks)  # Pixels and slots are all kept.
    variables, columns = list(recipe.variables[:n_nested]), list(rows.values[:n_nested])
    end = len(recipe.variables) - plan.n_flags
    plain = slice(n_nested, end)
    for variable, values in zip(recipe.variables[plain], rows.values[plain], strict=True):
        spill.release()
        if plan.study.find_missing:
            variable = replace(variable, spikes=tuple(find_markers(values)))
        numbers = variable.numbers(values)
        giveaway = screen.giveaway(numbers)
        if plan.study.variables or variable.name == recipe.hypothesis:
            giveaway = _misplaced(plan, variable) or giveaway
        elif reason := giveaway or screen.useless(numbers, len(variable.labels or ())):
            remarks.left_out[variable.name] = reason
            continue
        if giveaway is None and screen.separates(numbers):
            giveaway = "separates the classes perfectly"
        if giveaway:
            remarks.warnings.append(
                f"The variable {variable.name} {giveaway}, so it may give the answer away. Unless "
                "real data has it too, with the same meaning, train without it."
            )
        remarks.markers += _markers(variable, values, reading)
        variables.append(variable)
        columns.append(values)
    if not variables:
        raise no_variables_error(remarks.left_out)
    variables += recipe.variables[end:]
    columns += rows.values[end:]
    if len(variables) < len(recipe.variables):
        rows = replace(rows, values=tuple(columns))
        if not recipe.folds.key:  # Default variables are flat, so this is how the recipe hashes.
            keys = hashed(columns)
            folds = rows.folds if recipe.folds.expression else recipe.folds.of_keys(keys)
            keys, folds = (spill.beside(rows.passed, array) for array in (keys, folds))
            rows = replace(rows, keys=keys, folds=folds)
    return replace(recipe, variables=tuple(variables)), replace(reading, rows=rows)


def _misplaced(plan: Plan, variable: Variable) -> str | None:
    """Columns may serve a weight or a target such as ``true / raw`` and still be honest inputs."""
    for column in variable.expression.columns:
        role = plan.roles.get(column)
        reason = role if role in ("is a target", "is the event key") else suspicious_name(column)
        if reason:
            return reason if column == variable.name else f"uses {column}, which {reason}"
    weights = [sample.weight.tree for sample in plan.samples if sample.weight]
    return "is the weight" if variable.expression.tree in weights else None


def _markers(variable: Variable, values: np.ndarray, reading: Reading) -> list[Marker]:
    declared = [
        Marker(variable=name, value=value, rows=n_rows, declared=True)
        for (name, value), n_rows in reading.n_marked.items()
        if name == variable.name and n_rows
    ]
    return declared + [
        Marker(variable=variable.name, value=x, rows=int((values == x).sum()), declared=False)
        for x in variable.spikes
    ]
