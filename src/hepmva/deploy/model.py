"""The model that users hold."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hepmva.deploy.matrices import checked_matrix, matrix_folds
from hepmva.errors import HepmvaError, suggest
from hepmva.expressions.values import pack
from hepmva.models.chain import Chain, Scores
from hepmva.models.file import form_kind, plain_data
from hepmva.models.folds import FoldRule, Folds
from hepmva.models.form import Inputs
from hepmva.models.recipe import Recipe
from hepmva.pictures import Displayed

if TYPE_CHECKING:
    from hepmva.deploy.exporting import Exported


class Model(Displayed):
    """A trained model, from `hepmva.load`. It never changes, so threads can share it."""

    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        # Scores alone need no cut; and with one form, no event key.
        folds = chain.recipe.folds if len(chain.forms) > 1 else FoldRule()
        self._scoring = replace(chain.recipe, cut=None, folds=folds)

    @property
    def variables(self) -> list[str]:
        """The inputs' names, in the order that a 2-D array must have."""
        return self.chain.recipe.names

    @property
    def columns(self) -> list[str]:
        """The named columns that `predict` needs."""
        return self._scoring.columns()

    @property
    def classes(self) -> list[str]:
        """The classes in the order of the score's columns. Of two, the score is the second's."""
        return list(self.chain.classes)

    def predict(
        self,
        events: Any,
        *,
        event: Any = None,
        rename: Mapping[str, str] | None = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Return the score of every row, whether or not it passes the model's cut.

        That is the signal probability ``(n,)``, class probabilities ``(n, k)`` or the predicted
        targets; where the variables are lists of objects, an awkward array with a list per event.

        Args:
            events: named columns (dict, pandas, polars, pyarrow, awkward or a structured array),
                or a 2-D array of the variables' values, in order.
            event: with a 2-D array, each row's event key; a dict if it has several columns.
            rename: for a systematic variation, the column to read for each nominal name.
            n_jobs: the number of threads; all CPUs by default.
        """
        X, folds, by_event = self._rows(events, event, rename)
        return by_event(self.chain.score(X, folds, n_jobs))

    def extras(
        self,
        events: Any,
        *,
        event: Any = None,
        rename: Mapping[str, str] | None = None,
        n_jobs: int | None = None,
    ) -> dict[str, Any]:
        """Return the method's further results by name, if it has any. Arguments as in `predict`."""
        X, folds, by_event = self._rows(events, event, rename)
        return {name: by_event(v) for name, v in self.chain.extras(X, folds, n_jobs).items()}

    def apply(
        self,
        events: Any,
        *,
        first_entry: int | None = None,
        rename: Mapping[str, str] | None = None,
        n_jobs: int | None = None,
    ) -> Scores:
        """Return, for named columns, each row's score, fold and whether it passes the cut.

        ``first_entry`` is the first event's ``Entry$``, for a model that uses it.
        """
        if first_entry is None:
            _refuse_entry_folds(self.chain.recipe.folds)
        columns, n_events = _named_columns(self.chain.recipe, events, rename)
        return self.chain.apply(columns, n_events, first_entry or 0, rename=rename, n_jobs=n_jobs)

    def at(self, hypothesis: float | str) -> "Model":
        """Return a parameterised model with its hypothesis set to a number or an expression."""
        return Model(replace(self.chain, recipe=self.chain.recipe.at(hypothesis)))

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        check: bool = True,
        name: str | None = None,
        precision: str = "float64",
    ) -> "Exported":
        """Write a C++ header (``.h``), ONNX (``.onnx``) or TMVA weight files (``.xml``).

        Print the result to see how it was checked and how to call it.

        Args:
            check: score check events with the export, and write nothing if they differ.
            name: the C++ namespace; by default the file's stem.
            precision: the type of ONNX's input matrix, "float64" or "float32".
        """
        from hepmva.deploy.exporting import export

        return export(self.chain, path, check, name, precision)

    def card(self) -> dict[str, Any]:
        """Return what the model is and needs, as JSON data."""
        chain, recipe = self.chain, self.chain.recipe
        variables = [
            {
                "name": variable.name,
                "expression": variable.expression.text,
                "missing": list(dict.fromkeys(recipe.missing + variable.missing + variable.spikes)),
                "labels": variable.labels,
            }
            for variable in recipe.variables
        ]
        expressions = [v.expression for v in recipe.variables] + list(recipe.folds.expressions)
        used = {alias for e in [*expressions, recipe.cut] if e for alias in e.aliases}
        card = {
            "task": chain.task,
            "form": form_kind(chain.forms[0]),
            "output": chain.output,
            "classes": chain.classes,
            "priors": chain.priors,
            "targets": chain.targets,
            "rows": "objects" if recipe.per_object else "events",
            "variables": variables,
            "aliases": sorted(used),
            "cut": recipe.cut.text if recipe.cut else None,
            "folds": recipe.folds.describe(),
            "event_key": [part.text for part in recipe.folds.key],
            "columns": recipe.columns(),
            "provenance": chain.provenance,
        }
        return plain_data(card)

    def __repr__(self) -> str:
        chain = self.chain
        method = chain.provenance.get("method") or type(chain.forms[0]).__name__
        names = chain.classes[1:] if len(chain.classes) == 2 else chain.classes or chain.targets
        of = f" of {_listed(names)}" if names else ""
        return (
            f"<hepmva.Model {method}: {chain.output}{of} from {_listed(self.variables)}; "
            f"{chain.recipe.folds.describe()}>"
        )

    def _rows(
        self, events: Any, event: Any, rename: Mapping[str, str] | None
    ) -> tuple[Inputs, Folds | None, Callable[[Any], Any]]:
        recipe = self._scoring
        _refuse_entry_folds(recipe.folds)
        if not _has_names(events):
            if rename:
                raise HepmvaError("rename= needs named columns, not a plain array.")
            X = checked_matrix(recipe, events)
            return X, matrix_folds(recipe, X, event), lambda values: values
        if event is not None:
            raise HepmvaError("event= is for plain arrays. In a table, the event key is a column.")
        columns, n_events = _named_columns(recipe, events, rename)
        rows = recipe.rows(columns, n_events, rename=rename, with_keys=False)
        counts = rows.counts
        return (
            recipe.matrix(rows.values),
            rows.folds,
            lambda values: values if counts is None else pack(values, counts),
        )


def _refuse_entry_folds(rule: FoldRule) -> None:
    if rule.uses_entry:
        raise HepmvaError(
            "This model's folds go by Entry$, which a table in memory does not tell. Use `hepmva "
            "apply`, or give consecutive events of a file to model.apply(events, first_entry=...)."
        )


def _has_names(events: Any) -> bool:
    if isinstance(events, np.ndarray):
        return events.dtype.names is not None
    if type(events).__module__.startswith("awkward"):
        return bool(events.fields)
    return isinstance(events, Mapping) or hasattr(events, "columns")


def _named_columns(
    recipe: Recipe, events: Any, rename: Mapping[str, str] | None
) -> tuple[Mapping[str, Any], int]:
    from hepmva.data import as_columns

    columns = as_columns(events)
    needed = recipe.columns(rename=rename)
    for name in rename or ():
        if name not in columns and name not in recipe.columns():
            hint = suggest(name, recipe.columns())
            raise HepmvaError(f"Cannot vary {name!r}: there is no such column. {hint}")
    if absent := [name for name in needed if name not in columns]:
        raise HepmvaError(
            f"The model needs the column(s) {_listed(list(map(repr, absent)))}, which the table "
            f"lacks. {suggest(absent[0], map(str, columns))}"
        )
    return columns, len(columns[(needed or list(columns))[0]])


def _listed(names: Any, most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
