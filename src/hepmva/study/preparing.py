"""From a study to everything that training needs, with every default settled."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hepmva.data import find_event_key, looks_like_weight, spill
from hepmva.errors import HepmvaError
from hepmva.expressions.operators import is_text
from hepmva.models.folds import FoldRule
from hepmva.models.form import Inputs
from hepmva.models.recipe import Recipe, Variable
from hepmva.study.booking import Offer, bookings, build_estimators, with_defaults, workable_tasks
from hepmva.study.dealing import Deal, check_sides, deal, unfilled_key
from hepmva.study.gathering import matrix_of
from hepmva.study.hypothesis import with_drawn_hypotheses
from hepmva.study.memory import check_memory
from hepmva.study.outcome import Outcome, Reference, Target
from hepmva.study.plan import Plan, make_plan
from hepmva.study.reading import OBJECT, SOURCE, Reading, read_samples
from hepmva.study.remarks import Remarks
from hepmva.study.schema import Study, Task
from hepmva.study.targets import Goal, Y, find_goal, quantity
from hepmva.study.variables import settle_variables
from hepmva.tasks import client


class _Cache(dict):
    """Arrives empty on a worker, which fills its own."""

    def __reduce__(self) -> tuple[type, tuple]:
        return _Cache, ()


@dataclass(frozen=True)
class Prepared:
    """A study that is ready to train.

    Attributes:
        study: with the defaults filled in that the data and the task decide.
        recipe: what the saved models make of columns.
        matrix: the recipe's rows: ``data.X``, followed by the further inputs.
        data: the rows and what was noticed about them; it has no methods yet.
        row_labels: the columns of scores.parquet that say what each row is.
        shared: what the folds and methods work out once from all of ``matrix``: its bins.
    """

    study: Study
    recipe: Recipe
    deal: Deal
    matrix: Inputs
    inputs: Offer
    data: Outcome
    estimators: Mapping[str, Any]
    row_labels: Mapping[str, NDArray]
    shared: dict[Any, Any] = field(default_factory=_Cache)

    @property
    def categorical(self) -> list[int]:
        """The positions of the variables whose values have no order."""
        return [
            position
            for position, variable in enumerate(self.recipe.variables)
            if variable.labels is not None or variable.name in self.study.categorical
        ]

    def complete_study(self) -> Study:
        """Return the study with the methods' default options too."""
        methods = {
            name: with_defaults(booking, self.estimators[name])
            for name, booking in self.study.methods.items()
        }
        return self.study.replace(methods=methods)


def checked_plan(study: Study) -> Plan:
    """Check the methods and their options, and only then open the files."""
    workable_tasks(study)
    plan = make_plan(study)
    workable_tasks(plan.study, plan.offer(plan.recipe))
    return plan


def prepare(plan: Plan) -> Prepared:
    """Read the samples, and settle the task, the variables and the folds."""
    tasks = workable_tasks(plan.study)
    remarks = Remarks()
    if not (plan.recipe.cut or any(sample.cut for sample in plan.samples)):
        _check_memory(plan, tasks[0], [sum(s.n_rows for s in it.sources) for it in plan.samples])
    reading = read_samples(plan)
    _check_memory(plan, tasks[0], [flow.steps[-1].rows for flow in reading.flows])
    goal, reading = find_goal(plan, reading, tasks, remarks)
    extras = reading.rows.extras | {Y: spill.beside(reading.weights, reading.rows.extras[Y])}
    reading = replace(reading, rows=replace(reading.rows, extras=extras))
    if where := unfilled_key(plan, reading, goal):
        return _prepare_without_key(plan, where)
    reading = with_drawn_hypotheses(plan, reading, goal, remarks)
    recipe, reading = settle_variables(plan, reading, remarks)
    dealt, reading = deal(plan, reading, remarks)
    check_sides(dealt, reading, goal)
    _remark_on_samples(plan, reading, remarks)
    study, offer = _settled(plan, goal, recipe), plan.offer(recipe)
    matrix = matrix_of(recipe, reading.rows)
    return Prepared(
        study=study,
        recipe=replace(recipe, folds=FoldRule(key=recipe.folds.key)) if dealt.at_random else recipe,
        deal=dealt,
        matrix=matrix,
        inputs=offer,
        data=_data(plan, reading, goal, recipe, matrix, dealt, remarks),
        estimators=build_estimators(study, goal.task, offer),
        row_labels=_RowLabels(
            _row_labels(plan, reading, goal, dealt) | _hypotheses(recipe, reading)
        ),
    )


def training_weights(weights: NDArray, y: NDArray, balanced: bool) -> NDArray[np.float64]:
    """Return the weights of some training rows; if ``balanced``, with equal sums per class."""
    if not balanced:
        return weights
    sums = np.bincount(y, weights)
    return weights * (sums.mean() / sums)[y]


def _check_memory(plan: Plan, task: Task, rows_by_sample: Sequence[int]) -> None:
    rule, offer = plan.recipe.folds, plan.offer(plan.recipe)
    tested = (n for n, one in zip(rows_by_sample, plan.samples, strict=True) if one.settings.test)
    n_rows = sum(rows_by_sample)
    share = 1 - (rule.holdout or (1 / rule.n_folds if rule.divides else 0))
    # With a scheduler, the methods are the workers' burden.
    estimators = {} if client() else build_estimators(plan.study, task, offer)
    n_variables = {name: len(offer.chosen(it)) for name, it in bookings(plan.study, task).items()}
    check_memory(estimators, n_rows, round(share * (n_rows - sum(tested))), n_variables)


def _prepare_without_key(plan: Plan, where: str) -> Prepared:
    key = " and ".join(part.name for part in plan.recipe.folds.key)
    fault = f"The event key {key} is a constant in {where}, so it cannot divide it into folds."
    if plan.study.event is not None:
        raise HepmvaError(f"{fault} Name another column, or none with --event false.")
    keyless = replace(plan.recipe, folds=replace(plan.recipe.folds, key=()))
    prepared = prepare(replace(plan, recipe=keyless))
    warnings = [f"{fault} It was not used.", *prepared.data.warnings]
    return replace(prepared, data=replace(prepared.data, warnings=warnings))


def _remark_on_samples(plan: Plan, reading: Reading, remarks: Remarks) -> None:
    remarks.warnings += [
        f"Sample {flow.name} has no rows left, so it takes no part in the study."
        for flow in reading.flows
        if flow.steps[-1].rows == 0
    ]
    if all(sample.weight is None for sample in plan.samples):
        columns = dict.fromkeys(name for source in plan.sources for name in source.columns)
        if unused := [
            name for name in columns if looks_like_weight(name) and name not in plan.roles
        ]:
            remarks.warnings.append(
                f"No weight was given, so all events count the same, although {unused[0]} is "
                "named like one. To use it, set weight (--weight); to use none, set it to 1."
            )
    if plan.study.event is None and not plan.recipe.folds.key:
        keys = [find_event_key(source.columns) for source in plan.sources]
        if any(keys) and len(set(keys)) > 1:
            name = next(filter(None, keys))
            remarks.notes.append(f"{name} is not in every file, so it is not the event key.")


def _settled(plan: Plan, goal: Goal, recipe: Recipe) -> Study:
    study, rule = plan.study, recipe.folds
    return study.replace(
        samples=[
            sample.settings.model_copy(update={"name": sample.name}) for sample in plan.samples
        ],
        title=study.title or _title(plan, goal),
        task=goal.task,
        signal_class=None if goal.signal is None else goal.classes[goal.signal],
        variables=study.variables or ([] if plan.blocks else plan.offer(recipe).variables),
        categorical=[name for name in study.categorical if name in recipe.names],
        missing={
            name: markers
            for name, markers in study.missing.items()
            if name in recipe.names or name not in plan.recipe.names
        },
        event=study.event or [part.name for part in rule.key] or False,
        folds=rule.n_folds if rule.n_folds > 1 else None,
        methods=bookings(study, goal.task),
    )


def _title(plan: Plan, goal: Goal) -> str:
    if goal.task == "unsupervised":
        return "Structure in the inputs"
    if goal.task == "regression":
        names = [target.name for target in plan.targets]
        return f"Regression of {', '.join(names) if len(names) <= 3 else f'{len(names)} targets'}"
    if plan.targets:
        return f"Classification by {plan.targets[0].name}"
    if len(goal.classes) == 2:
        return f"Separating {goal.classes[1]} from {goal.classes[0]}"
    return f"Separating {len(goal.classes)} classes"


def _data(
    plan: Plan,
    reading: Reading,
    goal: Goal,
    recipe: Recipe,
    matrix: Inputs,
    dealt: Deal,
    remarks: Remarks,
) -> Outcome:
    rows, y = reading.rows, reading.rows.extras[Y]
    balanced = goal.task == "classification" and plan.study.balance == "equal"
    categories = {one.name: one.labels for one in recipe.variables if one.labels is not None}
    spectators = {}
    for spectator in plan.spectators:
        if is_text(values := rows.extras[spectator.text]):
            labels = categories[spectator.name] = tuple(sorted(set(values) - {None}))
            spectators[spectator.name] = Variable(spectator, labels=labels).numbers(values)
        else:
            spectators[spectator.name] = spill.beside(matrix, quantity(plan, reading, spectator))
    variables = plan.offer(recipe).variables
    return Outcome(
        task=goal.task,
        variables=variables,
        blocks=plan.blocks,
        X=matrix[:, : len(variables)],
        y=y,
        weights=reading.weights,
        train_weights=spill.beside(matrix, training_weights(reading.weights, y, balanced)),
        folds=dealt.folds,
        methods=(),
        testing=dealt.testing,
        title=plan.study.title or _title(plan, goal),
        classes=goal.classes,
        signal=goal.signal,
        balanced=balanced,
        targets=_targets(plan, reading) if goal.task == "regression" else (),
        keys=dealt.keys,
        key_name=" and ".join(part.name for part in recipe.folds.key) or None,
        spectators=spectators,
        categories=categories,
        samples=reading.flows,
        sample_of_row=reading.samples,
        left_out=remarks.left_out,
        markers=remarks.markers,
        references=_references(plan, reading, goal),
        notes=remarks.notes,
        warnings=remarks.warnings,
    )


def _targets(plan: Plan, reading: Reading) -> list[Target]:
    if not plan.baselines:
        return [Target(name=target.name) for target in plan.targets]
    return [
        Target(name=target.name, baseline=quantity(plan, reading, one), baseline_name=one.name)
        for target, one in zip(plan.targets, plan.baselines, strict=True)
    ]


def _references(plan: Plan, reading: Reading, goal: Goal) -> list[Reference]:
    if plan.references and (len(goal.classes) > 2 or len(plan.targets) > 1):
        raise HepmvaError("references need two classes or one target: each gives a single score.")
    references = []
    for name, expression in plan.references.items():
        if name in bookings(plan.study, goal.task):
            raise HepmvaError(f"{name!r} names both a method and a reference. Rename one.")
        if not np.isfinite(scores := quantity(plan, reading, expression)).all():
            raise HepmvaError(f"The reference {name!r} is missing in some rows. Cut those away.")
        references.append(Reference(name=name, scores=scores))
    return references


def _row_labels(plan: Plan, reading: Reading, goal: Goal, dealt: Deal) -> dict[str, Any]:
    rows, key = reading.rows, plan.recipe.folds.key
    columns = {
        "sample": _Texts([sample.name for sample in plan.samples], reading.samples),
        "file": _Texts([source.name for source in plan.sources], rows.extras[SOURCE]),
        "entry": rows.entries,
        **({"object": rows.extras[OBJECT]} if OBJECT in rows.extras else {}),
        "fold": dealt.folds,
        "weight": reading.weights,
        **({"class": _Texts(goal.classes, rows.extras[Y])} if goal.classes else {}),
    }
    shown = [*key, *(() if goal.classes else plan.targets), *plan.baselines, *plan.spectators]
    for expression in dict.fromkeys(shown):
        name = expression.name
        while name in columns or name.startswith("score_"):
            name = f"input_{name}"
        columns[name] = rows.extras[expression.text]
    return columns


def _hypotheses(recipe: Recipe, reading: Reading) -> dict[str, NDArray]:
    if recipe.hypothesis is None:
        return {}
    return {"hypothesis": reading.rows.values[recipe.names.index(recipe.hypothesis)]}


class _Texts(NamedTuple):
    names: Sequence[str]
    numbers: NDArray


class _RowLabels(Mapping[str, NDArray]):
    """Spells out texts only on demand, so that they take no memory during the training."""

    def __init__(self, columns: dict[str, NDArray | _Texts]) -> None:
        self._columns = columns

    def __getitem__(self, name: str) -> NDArray:
        column = self._columns[name]
        if not isinstance(column, _Texts):
            return column
        names = np.array(column.names, object)
        return spill.built(lambda rows: names[column.numbers[rows]], len(column.numbers), 8, False)

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)
