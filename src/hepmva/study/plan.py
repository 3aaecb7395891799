"""A study with its files opened and its expressions parsed, before any event is read."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hepmva.data import Column, Source, find_event_key, open_sources, sum_of_weights
from hepmva.data.opening import file_identity
from hepmva.errors import HepmvaError, suggest
from hepmva.expressions import Expression, parse
from hepmva.models.folds import FoldRule
from hepmva.models.layout import Block
from hepmva.models.recipe import Recipe, Variable
from hepmva.study.booking import Offer, decorrelated, further_inputs
from hepmva.study.nested import longest_list, sort_nested, spread_nested
from hepmva.study.schema import DEFAULT_FOLDS, EVERY_VARIABLE, Sample, Scale, Study
from hepmva.study.screening import suspicious_name

Parser = Callable[[str], Expression]


@dataclass(frozen=True)
class OpenSample:
    """A sample's tables, with the cut, weight and scale that apply to it."""

    name: str
    settings: Sample
    sources: Sequence[Source]
    cut: Expression | None
    weight: Expression | None
    scale: float


@dataclass(frozen=True)
class Plan:
    """What to read.

    Attributes:
        roles: the columns that serve the study as something other than an input, and as what.
        left_out: why each column is no default variable, as far as its name and type tell.
        cuts: by its text, the name of the recipe's variable that holds a category's cut, or a mass.
        n_flags: how many variables, at the recipe's end, are only there for those.
        collisions: the collision data, which nothing is trained on.
    """

    study: Study
    samples: Sequence[OpenSample]
    recipe: Recipe
    targets: Sequence[Expression]
    baselines: Sequence[Expression]
    spectators: Sequence[Expression]
    references: Mapping[str, Expression]
    roles: Mapping[str, str]
    left_out: Mapping[str, str]
    blocks: Sequence[Block] = ()
    cuts: Mapping[str, str] = field(default_factory=dict)
    n_flags: int = 0
    collisions: OpenSample | None = None

    def parse(self, text: str) -> Expression:
        """Parse a further expression, which may use the study's aliases."""
        return _parser(self.study, self.sources[0])(text)

    def offer(self, recipe: Recipe) -> Offer:
        """Return the inputs that methods can choose from, once this is the recipe."""
        names = recipe.names
        return Offer(names[: len(names) - self.n_flags], self.cuts, recipe.hypothesis)

    def recipe_of(self, sample: OpenSample) -> Recipe:
        """Return the recipe with a sample's own hypothesis, or with 0 until one is drawn."""
        if (value := sample.settings.hypothesis) is not None:
            return self.recipe.at(value)
        return self.recipe.at(0) if self.lacks_hypothesis(sample) else self.recipe

    def lacks_hypothesis(self, sample: OpenSample) -> bool:
        """Whether the study has a hypothesis for which this sample has no value or column."""
        return sample.settings.hypothesis is None and any(
            column not in source.columns
            for variable in self.recipe.variables
            if variable.name == self.recipe.hypothesis
            for column in variable.expression.columns
            for source in sample.sources
        )

    @property
    def sources(self) -> list[Source]:
        return [source for sample in self.samples for source in sample.sources]

    @property
    def extras(self) -> dict[str, Expression]:
        """Whatever is read beside the variables, by its text."""
        wanted = [*self.targets, *self.baselines, *self.spectators, *self.references.values()]
        return {expression.text: expression for expression in (*wanted, *self.recipe.folds.key)}

    def own_markers(self, expression: Expression) -> tuple[float, ...]:
        return _own_markers(self.study, expression)

    def input_files(self) -> list[Path]:
        """Every local file that the study reads."""
        sources = [*self.sources, *(self.collisions.sources if self.collisions else ())]
        tables = [table for source in sources for table in (source, *source.friends)]
        return [table.path for table in tables if table.path is not None]


def make_plan(study: Study) -> Plan:
    """Open the samples, and check that each has every column that the study needs."""
    opened = [
        open_sources(sample.files or [sample.table], sample.tree, sample.friends)
        for sample in study.samples
    ]
    sources = [source for of_sample in opened for source in of_sample]
    read = _parser(study, sources[0])
    samples = [
        OpenSample(
            name=name,
            settings=sample,
            sources=of_sample,
            cut=read(sample.cut) if sample.cut else None,
            weight=read(weight) if (weight := sample.weight or study.weight) else None,
            scale=scale_of(sample.scale, of_sample),
        )
        for name, sample, of_sample in zip(_sample_names(study), study.samples, opened, strict=True)
    ]
    _refuse_repeats(samples)
    study = sort_nested(study, sources, read)
    nested = spread_nested(study, sources[0], read)
    targets = _distinct(map(read, study.target), "target")
    folds = _fold_rule(study, _key_candidates(sources, targets), read)
    spectators = _distinct(map(read, study.spectators), "spectator")
    named = [one.name for one in spectators]
    spectators += [read(text) for text in decorrelated(study) if text not in named]
    references = {name: read(text) for name, text in study.references.items()}
    roles = _roles(samples, folds, targets)
    inputs = _distinct(map(read, study.variables), "variable")
    left_out: dict[str, str] = {}
    if not inputs and not nested.inputs:
        shown = _columns_of((one for one in spectators if len(one.columns) == 1), "is a spectator")
        shown |= _columns_of(references.values(), "is part of a reference score")
        inputs, left_out = _default_variables(sources, shown | _class_cuts(samples) | roles)
    if study.hypothesis and study.hypothesis not in [one.name for one in inputs]:
        inputs.append(Expression.column(study.hypothesis))
        left_out.pop(study.hypothesis, None)
    inputs = _distinct([*nested.inputs, *inputs], "variable")
    cuts = {text: read(text) for text in further_inputs(study)}
    flags = _flags(cuts.values(), inputs, sources[0])
    recipe = Recipe(
        variables=tuple(Variable(e, missing=_own_markers(study, e)) for e in (*inputs, *flags)),
        cut=read(study.cut) if study.cut else None,
        missing=tuple(study.missing.get(EVERY_VARIABLE, ())),
        folds=folds,
        images=nested.shapes,
        hypothesis=study.hypothesis,
    )
    baselines = [read(text) for text in study.baseline]
    plan = Plan(
        study,
        samples,
        recipe,
        targets,
        baselines,
        spectators,
        references,
        roles,
        left_out,
        nested.blocks,
        {text: cut.name for text, cut in cuts.items()},
        len(flags),
        _open_collisions(study, read),
    )
    _check_names(plan)
    _check_columns(plan)
    return plan


def _open_collisions(study: Study, read: Parser) -> OpenSample | None:
    if (data := study.data) is None:
        return None
    settings = Sample(files=data.files, table=data.table, tree=data.tree, friends=data.friends)
    try:
        sources = open_sources(data.files or [data.table], data.tree, data.friends)
    except HepmvaError as error:
        raise HepmvaError(f"In [data]: {error}") from None
    return OpenSample("data", settings, sources, read(data.cut) if data.cut else None, None, 1.0)


def _flags(
    cuts: Iterable[Expression], inputs: Sequence[Expression], source: Source
) -> list[Expression]:
    """Return the categories' cuts that are not variables already."""
    known = {one.name for one in inputs}
    flags = list({cut.name: cut for cut in cuts if cut.name not in known}.values())
    for flag in flags:
        if longest_list([flag], source) is not None and longest_list(inputs, source) is None:
            raise HepmvaError(
                f"The category {flag.text!r} has a value per object, but the variables have one "
                "per event. Take one object with [0], or reduce it with Sum$(...) or Max$(...)."
            )
    return flags


def _parser(study: Study, source: Source) -> Parser:
    texts = [*study.variables, *study.particles, *study.spectators, *study.target, *study.baseline]
    aliases = [text for text in texts if text not in source.columns]

    def read(text: str) -> Expression:
        """A column's exact name needs no quotes, even if it looks like a formula: ``c-class``."""
        literal = Expression.column(text)
        return literal if text in source.columns and literal.text != text else parse(text, aliases)

    return read


def _sample_names(study: Study) -> list[str]:
    n_samples = Counter((sample.class_name, sample.test) for sample in study.samples)
    names: list[str] = []
    for sample in study.samples:
        if sample.class_name and n_samples[sample.class_name, sample.test] == 1:
            usual = sample.class_name
        elif sample.files:
            usual = re.sub(r"\.\w+(\.gz)?(?=:|$)", "", Path(sample.files[0]).name)
            usual += f":{sample.tree}" if sample.tree else ""
        else:
            usual = sample.class_name or "table"
        name = stem = sample.name or usual + (" (test)" if sample.test else "")
        while name in names:
            name = f"{stem} #{len(names) + 1}" if name == stem else f"{name}'"
        names.append(name)
    return names


def scale_of(scale: float | Scale, sources: Sequence[Source]) -> float:
    """Return the factor on the weights of a sample with these tables."""
    if not isinstance(scale, Scale):
        return scale
    total = scale.sum_of_weights
    total = sum_of_weights(sources, total) if isinstance(total, str) else total
    return scale.cross_section * scale.luminosity / total


def _refuse_repeats(samples: Sequence[OpenSample]) -> None:
    """The same rows may serve twice only with other weights, as in reweighting."""
    seen: dict[object, str] = {}
    for sample in samples:
        for source in sample.sources:
            place = file_identity(source.path) if source.path else source.name
            rows = (place, id(sample.settings.table), source.tree, sample.cut, sample.weight)
            if rows in seen:
                raise HepmvaError(
                    f"Samples {seen[rows]!r} and {sample.name!r} both hold {source.name}. "
                    "Name it once, or give each sample its own tree or cut."
                )
            seen[rows] = sample.name


def _fold_rule(study: Study, candidates: Mapping[str, Column], read: Parser) -> FoldRule:
    key = tuple(map(read, study.event or ()))
    if study.event is None and (found := find_event_key(candidates)):
        key = (Expression.column(found),)
    if study.holdout is not None or study.has_test_sample or study.is_unsupervised:
        return FoldRule(key=key, holdout=study.holdout)
    expression = read(study.fold_expression) if study.fold_expression else None
    return FoldRule(study.folds or DEFAULT_FOLDS, key, expression)


def _key_candidates(sources: Sequence[Source], targets: Sequence[Expression]) -> dict[str, Column]:
    predicted = {column for target in targets for column in target.columns}
    return {
        name: column
        for name, column in sources[0].columns.items()
        if name not in predicted and all(name in source.columns for source in sources)
    }


def _distinct(expressions: Iterable[Expression], role: str) -> list[Expression]:
    listed = list(expressions)
    for name, count in Counter(expression.name for expression in listed).items():
        if count > 1:
            raise HepmvaError(f"The {role} {name!r} is given twice. Drop or rename one.")
    return listed


def _columns_of(expressions: Iterable[Expression | None], role: str) -> dict[str, str]:
    return {column: role for one in expressions if one for column in one.columns}


def _roles(
    samples: Sequence[OpenSample], folds: FoldRule, targets: Sequence[Expression]
) -> dict[str, str]:
    return (
        _columns_of([folds.expression], "decides the fold")
        | _columns_of(folds.key, "is the event key")
        | _columns_of((sample.weight for sample in samples), "is part of the weight")
        | _columns_of(targets, "is part of a target")
        | _columns_of((target for target in targets if len(target.columns) == 1), "is a target")
    )


def _class_cuts(samples: Sequence[OpenSample]) -> dict[str, str]:
    cuts = [sample.cut for sample in samples if sample.settings.class_name]
    return _columns_of(cuts if len(set(cuts)) > 1 else (), "is cut on differently in each sample")


def _default_variables(
    sources: Sequence[Source], roles: Mapping[str, str]
) -> tuple[list[Expression], dict[str, str]]:
    names = dict.fromkeys(name for source in sources for name in source.columns)
    reasons = {name: roles.get(name) or _unfit(name, sources) for name in names}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    if len(left_out) == len(names):
        raise no_variables_error(left_out)
    return [Expression.column(name) for name in names if name not in left_out], left_out


def no_variables_error(left_out: Mapping[str, str]) -> HepmvaError:
    examples = "; ".join(f"{name} {reason}" for name, reason in list(left_out.items())[-6:])
    return HepmvaError(f"No column is fit to be an input ({examples}). Name some with --variable.")


def _unfit(name: str, sources: Sequence[Source]) -> str | None:
    if any(name not in source.columns for source in sources):
        return "is not in every file"
    columns = [source.columns[name] for source in sources]
    if any(column.kind == "other" for column in columns):
        return "holds neither numbers nor text"
    if any(column.depth for column in columns):
        return "holds a list per event"
    return suspicious_name(name)


def _own_markers(study: Study, expression: Expression) -> tuple[float, ...]:
    """Markers declared for a column also count in whatever is made of that column alone."""
    names = {expression.name, *(expression.columns if len(expression.columns) == 1 else ())}
    names -= {EVERY_VARIABLE}
    return tuple(value for name in sorted(names) for value in study.missing.get(name, ()))


def _check_names(plan: Plan) -> None:
    for name in plan.study.categorical:
        if name not in plan.recipe.names:
            hint = suggest(name, plan.recipe.names)
            raise HepmvaError(f"categorical holds {name!r}, which is not a variable. {hint}")
    read = [*(variable.expression for variable in plan.recipe.variables), *plan.extras.values()]
    known = [one.name for one in read] + [one.columns[0] for one in read if len(one.columns) == 1]
    for name in plan.study.missing:
        if name not in (EVERY_VARIABLE, *known):
            hint = suggest(name, dict.fromkeys(known))
            raise HepmvaError(f"missing names {name!r}, which is not a variable. {hint}")


def _check_columns(plan: Plan) -> None:
    for sample in plan.samples:
        needed = plan.recipe_of(sample).columns(*plan.extras.values())
        for source in sample.sources:
            try:
                source.require([*needed, *(sample.cut.columns if sample.cut else ())])
            except HepmvaError as error:
                raise HepmvaError(f"In sample {sample.name!r}: {error}") from None
            try:
                source.require(sample.weight.columns if sample.weight else ())
            except HepmvaError as error:
                raise HepmvaError(
                    f"Cannot weight sample {sample.name!r}: {error} In a study file, each sample "
                    "can have its own weight."
                ) from None
