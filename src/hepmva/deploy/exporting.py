"""Write a model as C++, ONNX or TMVA XML. Files appear only once they have passed their check."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hepmva.data import atomic_path
from hepmva.deploy import checks
from hepmva.deploy.check_events import check_keys, check_matrix
from hepmva.errors import HepmvaError
from hepmva.interop.cpp.header import branches, define_call, header_text
from hepmva.interop.cpp.running import find_compiler
from hepmva.interop.cpp.source import identifier
from hepmva.interop.lowering import extra_forms, needed, routing
from hepmva.interop.precision import require_float32
from hepmva.models.chain import Chain

PRECISIONS = ("float64", "float32")
_READER_LIMITS = "The Reader takes float32, and has no rule for NaN: do not give it one."
_UNCHECKED = "not checked, as asked"
_NO_COMPILER = "NOT checked: no C++ compiler was found"


@dataclass(frozen=True)
class Exported:
    """What an export wrote, how it was checked, and how to call it."""

    files: tuple[Path, ...]
    check: str
    usage: tuple[str, ...]

    def __str__(self) -> str:
        lines = f"Wrote {', '.join(map(str, self.files))}.", f"Self-check: {self.check}."
        return "\n".join([*lines, *self.usage])


@dataclass(frozen=True)
class _Job:
    chain: Chain
    path: Path
    check: bool
    name: str
    precision: str
    write: Callable[[Path, bytes], Path]  # Returns where the bytes wait for their check.


def export(
    chain: Chain, path: str | os.PathLike[str], check: bool, name: str | None, precision: str
) -> Exported:
    """The work of `hepmva.Model.export`."""
    target = Path(path).expanduser()
    writer = _WRITERS.get(target.suffix.lower())
    if writer is None:
        raise HepmvaError(f"Cannot tell the format of {target}. End it in .h, .onnx or .xml.")
    if precision not in PRECISIONS:
        raise HepmvaError(f"precision is {precision!r}. Choose from: {', '.join(PRECISIONS)}.")
    if precision != PRECISIONS[0] and writer is not _onnx:
        raise HepmvaError("precision is only for ONNX. Leave it out.")
    if name is not None and name != identifier(name):
        raise HepmvaError(f"C++ cannot have the name {name!r}. Try {identifier(name)!r}.")
    if precision == "float32" or writer is _xml:
        require_float32(chain)
    files = []
    with ExitStack() as pending:

        def write(file: Path, content: bytes) -> Path:
            files.append(file)
            (temporary := pending.enter_context(atomic_path(file))).write_bytes(content)
            return temporary

        job = _Job(chain, target, check, name or identifier(target.stem), precision, write)
        checked, usage = writer(job)
    return Exported(tuple(files), checked, tuple(usage))


def _write_header(job: _Job, path: Path, namespace: str, with_scores: bool) -> str:
    file = job.write(path, header_text(job.chain, namespace, with_scores).encode())
    if not job.check:
        return _UNCHECKED
    if (compiler := find_compiler()) is None:
        return _NO_COMPILER
    header = checks.Header(job.chain, file, namespace, with_scores)
    return checks.check_headers(compiler, [header])[0]


def _routing_arguments(chain: Chain) -> list[str]:
    keys = needed(routing(chain.recipe))
    by_objects = len(chain.forms) > 1 and not routing(chain.recipe) and chain.recipe.per_object
    return ["rows_of_all_objects"] if by_objects else keys


def _cpp(job: _Job) -> tuple[str, list[str]]:
    chain, recipe = job.chain, job.chain.recipe
    checked = _write_header(job, job.path, job.name, with_scores=True)
    call = define_call(recipe, job.name, branches(recipe))
    usage = [f"From values: {job.name}::score({', '.join(['values', *_routing_arguments(chain)])})"]
    return checked, usage + [f"From branches: {call}"] * bool(call) + _left_out(chain)


def _onnx(job: _Job) -> tuple[str, list[str]]:
    try:
        from hepmva.interop.onnx.model import onnx_model
    except ImportError as error:
        raise HepmvaError("ONNX needs its extra: pip install 'hepmva[onnx]'") from error
    model = onnx_model(job.chain, job.precision)
    content = model.SerializeToString()
    job.write(job.path, content)
    inputs = [f"X ({job.precision})", *(key.name for key in model.graph.input[1:])]
    outputs = ", ".join(output.name for output in model.graph.output)
    usage = [f"Inputs: {', '.join(inputs)}. Outputs: {outputs}.", *_left_out(job.chain)]
    if job.precision == "float32":
        usage.append("Values that differ only beyond float32 get one score, unlike in Python.")
    return _check_onnx(job, content) if job.check else _UNCHECKED, usage


def _check_onnx(job: _Job, content: bytes) -> str:
    try:
        import onnxruntime
    except ImportError:
        return "NOT checked: onnxruntime is not installed"
    session: Any = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    X = check_matrix(job.chain, job.precision)
    keys = check_keys(job.chain, len(X))
    feeds = {"X": X.astype(job.precision)}
    for wanted, key in zip(session.get_inputs()[1:], keys.values(), strict=True):
        feeds[wanted.name] = np.array(key.values, np.uint64 if "int" in wanted.type else float)
    expected = checks.expected_results(job.chain, X, checks.folds_of(job.chain, X, keys))
    for name, found in zip(expected, session.run(list(expected), feeds), strict=True):
        checks.compare(f"The ONNX output {name!r}", found, expected[name], checks.IN_SINGLES)
    return f"onnxruntime agrees with the model on {len(X):,} events"


def _xml(job: _Job) -> tuple[str, list[str]]:
    from hepmva.interop.tmva import read_tmva
    from hepmva.interop.tmva.absorbing import absorbed, markers_of
    from hepmva.interop.tmva.writer import weight_file

    chain, path, n_folds = absorbed(job.chain), job.path, len(job.chain.forms)
    original = replace(chain, forms=job.chain.forms)
    weights = [weight_file(chain, form) for form in chain.forms]
    if len({written.link for written in weights}) > 1:
        raise HepmvaError("The folds' models are of different kinds. Export to .h instead.")
    stems = [f"{path.stem}_fold{fold}" for fold in range(n_folds)] if n_folds > 1 else [path.stem]
    X = check_matrix(chain, np.float32) if job.check else np.empty((0, 0))
    X = X[np.isfinite(X).all(axis=1)]
    for fold, (stem, written) in enumerate(zip(stems, weights, strict=True)):
        file = job.write(path.with_stem(stem), written.content)
        if job.check:
            found = written.to_score(read_tmva(file).score(X, None))
            folds = np.full(len(X), fold, np.int32)
            expected = checks.expected_results(original, X, folds)["score"]
            checks.compare("The weight file", found, expected, checks.IN_SINGLES)
    checked = f"read back by TMVA's rules, it agrees with the model on {len(X):,} events"
    checked = checked if job.check else _UNCHECKED
    usage = [f"From the Reader: {weights[0].formula}", _READER_LIMITS]
    marked = {v.name: markers_of(chain.recipe, v) for v in chain.recipe.variables}
    if stand_ins := [f"{name} = {marks[0]:.9g}" for name, marks in marked.items() if marks]:
        usage.append(f"For a missing value give: {', '.join(stand_ins)}.")
    if n_folds > 1:
        helper, namespace = path.with_name(f"{path.stem}_fold.h"), f"{job.name}_fold"
        folds_checked = _write_header(job, helper, namespace, with_scores=False)
        checked += f"; {helper.name} {folds_checked}" if job.check else ""
        arguments = ", ".join(_routing_arguments(chain) or ["values"])
        usage.append(
            f"Pick the file with {helper.name}: auto fold = {namespace}::fold_of({arguments});"
        )
    return checked, usage


def _left_out(chain: Chain) -> list[str]:
    X = np.zeros((1, len(chain.recipe.variables)))
    names = [name for name in chain.forms[0].extras(X) if name not in extra_forms(chain)]
    return [f"Not exported: {', '.join(names)}. Use `hepmva apply` for that."] * bool(names)


_WRITERS = {".h": _cpp, ".hpp": _cpp, ".hxx": _cpp, ".onnx": _onnx, ".xml": _xml}
