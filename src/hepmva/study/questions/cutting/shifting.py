"""From the variations of [templates] to passes over the samples' tables."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from hepmva.data import Source, open_sources
from hepmva.data.opening import location_of
from hepmva.errors import HepmvaError, suggest
from hepmva.study.plan import OpenSample, scale_of
from hepmva.study.questions.cutting.keys import Shift, Templates, Variation
from hepmva.study.rescoring import Job, Rescorer, Weight
from hepmva.study.variations import Renames, resolve_variations

Side = tuple[str, str]  # A variation's name, and "Up" or "Down".
NOMINAL: Side = ("", "")


@dataclass(frozen=True)
class Pass:
    """A job, and what each of its weights stands for."""

    job: Job
    sides: Sequence[Side]


def varied_classes(rescorer: Rescorer, sample: OpenSample, variation: Variation) -> list[int]:
    """Return the numbers of those classes in a sample that the variation applies to."""
    chosen = set(variation.samples)
    return [
        number
        for number, name in rescorer.processes(sample).items()
        if not chosen or chosen & {name, sample.name, rescorer.classes[number]}
    ]


def passes_of(rescorer: Rescorer, keys: Templates) -> list[Pass]:
    """Return the checked passes. Variations of the weight alone share the nominal one."""
    _check_samples(rescorer, keys)
    passes = []
    for sample in rescorer.samples:
        shared: dict[Side, Weight] = {NOMINAL: (sample.weight,)}
        for name, variation in keys.variations.items():
            applies = varied_classes(rescorer, sample, variation)
            for side, shift in variation.shifts.items() if applies else ():
                try:
                    job = _job(rescorer, sample, shift)
                    rescorer.check(job)
                except HepmvaError as error:
                    raise HepmvaError(
                        f"In variation {name!r} of sample {sample.name!r}: {error}"
                    ) from None
                if job.rename or shift.has_own_tables:
                    passes.append(Pass(job, [(name, side)]))
                else:
                    shared[name, side] = job.weights[0]
        passes.append(Pass(Job(sample, list(shared.values())), list(shared)))
    return passes


def _check_samples(rescorer: Rescorer, keys: Templates) -> None:
    known = [name for one in rescorer.samples for name in rescorer.processes(one).values()]
    known += [*(one.name for one in rescorer.samples), *rescorer.classes]
    for name, variation in keys.variations.items():
        if unknown := [sample for sample in variation.samples if sample not in known]:
            raise HepmvaError(
                f"The variation {name!r} names {unknown[0]!r}, which is no tested sample or class. "
                f"{suggest(unknown[0], dict.fromkeys(known))}"
            )


def _job(rescorer: Rescorer, sample: OpenSample, shift: Shift) -> Job:
    parse = rescorer.plan.parse
    weight = (
        parse(shift.weight) if shift.weight else sample.weight,
        parse(shift.factor) if shift.factor else None,
    )
    if shift.has_own_tables:
        _require_key(rescorer)
        sample = _other_tables(sample, shift)
    if not shift.columns:
        return Job(sample, [weight])
    asked: dict[str, Renames | None] = (
        {shift.columns: None} if isinstance(shift.columns, str) else {"columns": shift.columns}
    )
    others = [sample.cut, *weight]
    [rename] = resolve_variations(asked, rescorer.recipe, sample.sources, others).values()
    if not rename:
        raise HepmvaError(
            "No variable, cut or weight uses the columns that it replaces. Check their names, or "
            "list the samples that it applies to."
        )
    return Job(sample, [weight], rename)


def _require_key(rescorer: Rescorer) -> None:
    rule = rescorer.recipe.folds
    if not rescorer.plan.study.has_test_sample and (not rule.expressions or rule.uses_entry):
        raise HepmvaError(
            "Another tree or file needs an event key that is the same there, or a varied event "
            "would go to a model that trained on it. Name the event number, as in "
            'event = "eventNumber".'
        )


def _other_tables(sample: OpenSample, shift: Shift) -> OpenSample:
    places = dict.fromkeys(
        (_beside(source, pattern), shift.tree or source.tree)
        for source in sample.sources
        for pattern in shift.files or ["{name}"]
    )
    friends = [
        pattern
        if pattern.startswith(":")
        else list(dict.fromkeys(_beside(source, pattern) for source in sample.sources))
        for pattern in shift.friends or ()
    ]
    sources = [source for place in places for source in open_sources(*place)]
    sources = open_sources(sources, friends=friends)
    scale = scale_of(sample.settings.scale, sources) if shift.files else sample.scale
    return replace(sample, sources=sources, scale=scale)


def _beside(source: Source, pattern: str) -> str:
    """Return the path that a pattern means for one nominal file."""
    folder, slash, name = str(location_of(source)).rpartition("/")
    literal = glob.escape if glob.has_magic(pattern) else str
    path = pattern.replace("{stem}", literal(PurePath(name).stem)).replace("{name}", literal(name))
    is_whole = "://" in path or path.startswith(("/", "~"))
    return path if is_whole else literal(folder) + slash + path
