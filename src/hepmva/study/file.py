"""Study files: TOML in, and commented TOML out."""

import glob
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from hepmva.errors import HepmvaError
from hepmva.study.booking import NONE
from hepmva.study.method_keys import Booking
from hepmva.study.schema import EVERY_VARIABLE, Sample, Study
from hepmva.study.settings import Settings

MOST_BYTES = 4 * 2**20
_DEEP_KEY = re.compile(rb"(?m)^[ \t\[]*+(?:[\w\"' -]++\.){33}")  # tomllib takes quadratic time.

# What each key means, and a value to show where the study has none. This is the order of the file.
_KEYS: dict[str, tuple[str, Any]] = {
    "title": ("The heading of the report.", "My study"),
    "task": ('"classification", "regression" or "unsupervised".', None),
    "target": ("What to predict.", None),
    "signal_class": ("The class that scores high.", None),
    "baseline": ("Each target's estimate before correction.", None),
    "variables": ("The inputs: columns, or expressions such as 'ratio := a / b'.", None),
    "images": ("Columns that hold an image per event. Each is a channel.", None),
    "image_shape": ("Height and width, for images that are stored as flat lists.", None),
    "particles": ("The features of a list of particles: jagged columns or expressions.", None),
    "max_particles": ("How many of a list's leading particles are used.", None),
    "hypothesis": ("The signal's true mass, as an input. The background draws one.", None),
    "decorrelate": ("What the score of the background must not depend on.", None),
    "categorical": ("Variables whose numbers are labels, with no order.", ["channel"]),
    "transforms": ("Come before each method that has none of its own.", None),
    "spectators": ("Shown in the report and kept in scores.parquet, never trained on.", ["mass"]),
    "references": ("Scores that need no training, judged beside the methods.", None),
    "projections": ('Plots of the inputs in two dimensions: "pca", "autoencoder".', None),
    "missing": ("Values that mean 'missing': a list, or a table by variable.", [-1]),
    "find_missing": ("A lone spike at -99, -999, -9999 or -99999 is missing too.", None),
    "cut": ("Only rows that pass are used.", "pt > 20 && abs(eta) < 2.5"),
    "weight": ("The event weight. Negative weights subtract.", "weight"),
    "balance": ('"equal" trains on classes of equal total weight; "none" does not.', None),
    "event": ("The event number, which decides the fold. With false, the inputs do.", None),
    "folds": ("Each event is scored by the one model that did not train on it.", None),
    "fold_expression": ("Each event's fold, from 0.", None),
    "holdout": ("Instead of folds: the share of events that is kept for testing.", 0.3),
    "seed": ("The same seed gives the same models.", None),
    "tmva_output": ("Also write TrainTree and TestTree into TMVA.root.", None),
    "threads": ("All CPUs, unless given.", 4),
    "scheduler": ("A Dask cluster to work on.", "tcp://head:8786"),
}
# The tables that ask for more than the usual report.
_QUESTIONS = {
    "importance": "Which variables matter?",
    "diagnosis": "Would more events, or a larger model, help?",
    "selection": "Where to cut: working points, and significance with systematics.",
    "templates": "Histograms of the score and its variations, for a fit.",
    "sculpting": "Does a cut on the score change the shape of a mass?",
    "reweighting": 'Weights that make one class look like the other: original = "NAME".',
    "data": "Collision data, to compare with the simulation.",
}
_SAMPLE_HELP = (
    "A sample can also have its own tree, friends, cut, weight and scale, such as",
    'scale = {cross_section = 1.2, luminosity = 140e3, sum_of_weights = "Runs/genEventSumw"}',
)
_METHOD_HELP = (
    'To book a method twice, add a table [methods.other] with method = "bdt".',
    "A method can also have its own variables, transforms or categories.",
    "With tune = true, its options are searched. The method auto blends the best methods.",
)


def read_study(path: Path) -> Study:
    """Return the study in a TOML file, with its paths made absolute."""
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
        if len(content) > MOST_BYTES:
            raise HepmvaError(
                f"It is larger than {MOST_BYTES // 2**20} MB, so it is no study file."
            )
        if _DEEP_KEY.search(content):
            raise HepmvaError("A key is nested more than 32 deep.")
        study = Study(**tomllib.loads(content.decode("utf-8-sig")))
    except OSError as error:
        raise HepmvaError(f"Cannot read the study file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise HepmvaError(f"{path} is not UTF-8 text. Save it with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise HepmvaError(
            f"{path} is not valid TOML: {error}. Use straight quotes around text, plain spaces "
            "and line ends, a point in decimals, and / in paths."
        ) from None
    except RecursionError:
        raise HepmvaError(f"{path} nests its lists or tables too deeply.") from None
    except HepmvaError as error:
        raise HepmvaError(f"{path}: {error}") from None
    except ValueError:
        raise HepmvaError(f"{path} holds a number with too many digits.") from None
    return anchored(study, path.absolute().parent)


def anchored(study: Study, folder: Path) -> Study:
    """Return the study with every relative path starting from ``folder``."""

    def anchor(path: str) -> str:
        start, rest = _climb(folder, Path(os.path.expanduser(path)))  # noqa: PTH111 (never raises)
        return str(Path(glob.escape(str(start)) if glob.has_magic(path) else start, rest))

    return _with_paths(study, anchor)


def seen_from(study: Study, folder: Path) -> Study:
    """Return the study with its relative paths rewritten for a study file in ``folder``."""

    def rewrite(path: str) -> str:
        start, rest = _climb(Path.cwd(), Path(path))
        way_back = os.path.relpath(start, folder.resolve())
        return path if path.startswith("~") else str(Path(way_back, rest))

    return _with_paths(study, rewrite)


def _climb(folder: Path, path: Path) -> tuple[Path, Path]:
    """Follow a path's leading ``..``, and return the folder reached with the rest of the path."""
    folder = folder.resolve()
    while path.parts[:1] == ("..",):
        folder, path = folder.parent, Path(*path.parts[1:])
    return folder, path


def _with_paths(study: Study, change: Callable[[str], str]) -> Study:
    def changed(paths: list[str]) -> list[str]:
        """URLs, and friends in the sample's own files (``:TREE``), stay as they are."""
        return [path if "://" in path or path.startswith(":") else change(path) for path in paths]

    samples = [
        sample.model_copy(
            update={key: changed(getattr(sample, key)) for key in ("files", "friends")}
        )
        for sample in study.samples
    ]
    data = study.data and study.data.with_paths(lambda path: changed([path])[0])
    return study.replace(samples=samples, data=data)


def study_text(
    study: Study,
    heading: str,
    *,
    explained: bool = False,
    left_out: Mapping[str, str] | None = None,
) -> str:
    """Return the study as TOML. ``explained`` adds a comment to each key, and unused keys."""
    parts = [_comment(heading), "\n"]
    for key, (meaning, example) in _KEYS.items():
        value = getattr(study, key)
        if key == "missing" and set(value) == {EVERY_VARIABLE}:
            value = value[EVERY_VARIABLE]
        if value not in (None, [], {}):
            line = _line(key, value)
        elif explained and example is not None:
            line = _comment(_line(key, example))
        else:
            continue
        if key == "variables":
            line += _comment(
                *(f"Left out: {name} ({why})" for name, why in (left_out or {}).items())
            )
        parts.append(f"{_comment(meaning)}{line}\n" if explained else line)
    parts.append(_comment(*_SAMPLE_HELP) if explained else "\n")
    parts += map(_sample_text, study.samples)
    parts.append(_comment(*_METHOD_HELP) if explained else "")
    for name, booking in study.methods.items():
        text = _booking_text(f"methods.{tomlkit.key(name).as_string()}", name, booking)
        if any(part.estimator is not None for part in booking.parts):
            text = _comment("This method was an estimator in Python.", text.rstrip()) + "\n"
        parts.append(text)
    for key, meaning in _QUESTIONS.items():
        if (table := getattr(study, key)) is not None:
            given = table.model_dump(by_alias=True, exclude_none=True)
            parts += [f"[{key}]\n", *(_line(name, value) for name, value in given.items()), "\n"]
        elif explained:
            parts += [_comment(meaning, f"[{key}]"), "\n"]
    return "".join(parts).rstrip() + "\n"


def _booking_text(table: str, name: str | None, booking: Booking) -> str:
    """Write a method, or with no ``name`` one of its categories."""
    if booking.categories:
        return "".join(_booking_text(table, None, part) for part in booking.categories)
    keys: dict[str, Any] = {"cut": booking.cut}
    if booking.tmva_options is not None:
        keys |= {"tmva": booking.method, "options": booking.tmva_options}
    elif booking.method != name:
        keys["method"] = booking.method
    keys |= {"variables": booking.variables or None, "transforms": booking.transforms}
    given = {key: value for key, value in keys.items() if value is not None} | booking.options
    heading = f"[{table}]\n" if name else f"[[{table}.categories]]\n"
    text = _table_text(heading, given)
    if booking.tune is not None:
        place = f"{table}.tune" if name else f"{table}.categories.tune"
        tuning = {key: value for key, value in booking.tune if value is not None}
        space = tuning.pop("space", None)
        text += _table_text(f"[{place}]\n", tuning)
        text += "" if space is None else _table_text(f"[{place}.space]\n", space)
    return text


def _table_text(heading: str, keys: Mapping[str, Any]) -> str:
    return heading + "".join(_line(key, value) for key, value in keys.items()) + "\n"


def _sample_text(sample: Sample) -> str:
    lines = ["[[samples]]\n"]
    for key, field in Sample.model_fields.items():
        value = getattr(sample, key)
        if key == "table" and value is not None:
            lines.append(_comment("This sample was a table in memory. Give its files to rerun."))
        elif value not in (None, []) and value is not False:
            lines.append(_line(field.alias or key, value))
    return "".join(lines) + "\n"


def _line(key: str, value: Any) -> str:
    try:
        item = _item(value)
    except TypeError:  # Only a study built in Python can hold such a value.
        return _comment(f"{key} was {value!r}, which a study file cannot hold.")
    if isinstance(value, list) and len(item.as_string()) > 80:
        item.multiline(True)
    return f"{tomlkit.key(key).as_string()} = {item.as_string()}\n"


def _item(value: Any) -> Any:
    if isinstance(value, Settings):
        value = value.model_dump(exclude_none=True)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({str(key): _item(inner) for key, inner in value.items()})
        return table
    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(map(_item, value))
        return array
    return tomlkit.item(NONE if value is None else value)


def _comment(*texts: str) -> str:
    lines = (line for text in texts for line in text.splitlines())
    return "".join(f"# {''.join(filter(str.isprintable, line))}\n" for line in lines)
