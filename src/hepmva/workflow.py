"""The main job in one call: train a study, and write its models, scores and report."""

import os
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hepmva import progress, tasks
from hepmva.data import atomic_path, spill
from hepmva.data.writers import output_format
from hepmva.deploy import save
from hepmva.errors import HepmvaError
from hepmva.study.booking import bookings
from hepmva.study.checkpoints import Checkpoints
from hepmva.study.file import seen_from, study_text
from hepmva.study.folder import LOCK, owned, replacing_results, written_files
from hepmva.study.plan import Plan
from hepmva.study.preparing import checked_plan, prepare
from hepmva.study.questions.cutting.keys import ROOT_FILE, WORKSPACE_FILE
from hepmva.study.result import Result
from hepmva.study.running import HEADING, checked, run_prepared
from hepmva.study.schema import Study
from hepmva.study.tmva_trees import FILE_NAME, write_trees

PathLike = str | os.PathLike[str]


def train(study: Study | PathLike, out: PathLike, *, client: Any = None) -> Result:
    """Run a study, or a study file, and write its results into the folder ``out``.

    The files are ``report.html`` with its plots, ``results.json``, ``<method>.mva``,
    ``scores.parquet`` and ``study.toml``. A rerun resumes from the folds in ``checkpoints/`` and
    the trials in ``tuning/``. A method that fails is left out, and named in `Result.failures`.
    A Dask ``client`` takes the place of the study's ``scheduler``.
    """
    study = study if isinstance(study, Study) else Study.load(study)
    folder = Path(out).expanduser()
    with tasks.on_cluster(client or study.scheduler):
        plan = checked_plan(study)
        writes_study = not _is_source_of(study, folder / "study.toml")
        _check_outputs(plan, folder, writes_study)
        prepared = checked(prepare(plan))
        with owned(folder):
            checkpoints = Checkpoints(folder / "checkpoints", prepared)
            result = run_prepared(prepared, checkpoints, folder / "tuning")
            study_files = {"study.toml": result.outcome.settings} if writes_study else {}
            inputs = [*plan.input_files(), *filter(None, [study.file])]
            result = write_results(result, folder, study_files, inputs)
            checkpoints.remove_outdated()
    return result


def write_results(
    result: Result, folder: Path, study_files: Mapping[str, str], inputs: Collection[Path] = ()
) -> Result:
    """Replace an earlier run's files, once all new ones are whole. The caller owns the folder.

    ``study_files`` gives texts by their place in the folder. ``inputs`` are never moved.
    """
    from hepmva.report import write_report

    # Whoever wrote such a model, it would pass for the one that this report judges.
    outdated = [f"{name}.mva" for name in result.study.methods]
    with progress.task("Writing the results"), replacing_results(folder, outdated, inputs) as new:
        for name, model in result.models.items():
            save(model, new / f"{name}.mva")
        if result.tmva_trees:
            write_trees(new / FILE_NAME, result.tmva_trees)
        for name, write in result.results.files.items():
            with atomic_path(new / name) as temporary:
                write(temporary)
        _write_scores(new / "scores.parquet", result.scores)
        for name, text in {"results.json": result.results.to_json(), **study_files}.items():
            _write_text(new / name, text)
        write_report(result.results, new)
    return replace(result, folder=folder)


def init(study: Study, out: PathLike) -> Path:
    """Write the study as a commented file, with the defaults that its data decides filled in.

    ``out`` is a new ``.toml`` file, or a folder to hold ``study.toml``. Returns the file's path.
    """
    path = Path(out).expanduser()
    path = path if path.suffix.lower() == ".toml" else path / "study.toml"
    if path.exists():
        raise HepmvaError(f"{path} exists already. Remove it, or choose another name with --out.")
    prepared = prepare(checked_plan(study))
    heading = "\n".join(
        [f"Run this study with: hepmva train {path.name}"]
        + [f"Check: {warning}" for warning in prepared.data.warnings]
    )
    settled = seen_from(prepared.study, path.parent)
    _write_text(path, study_text(settled, heading, explained=True, left_out=prepared.data.left_out))
    return path


def _is_source_of(study: Study, path: Path) -> bool:
    """Whether ``path`` is the study's own file, which then stays as it is."""
    if study.file is None or not _same_file(study.file, path):
        return False
    where = {"threads": study.threads, "scheduler": study.scheduler}
    if Study.load(study.file).replace(**where).__dict__ != study.__dict__:
        raise HepmvaError(
            f"The changed study would overwrite its own file, {path}. Choose another folder with "
            "--out, or make the changes in the file."
        )
    return True


def _check_outputs(plan: Plan, folder: Path, writes_study: bool) -> None:
    """Fail now, and not after the training."""
    study = plan.study
    models = [f"{name}.mva" for task in study.possible_tasks() for name in bookings(study, task)]
    further = [FILE_NAME] if study.tmva_output else []
    further += [ROOT_FILE, WORKSPACE_FILE] if study.templates else []
    for name in ("report.html", "results.json", "scores.parquet", "study.toml", *models, *further):
        if (folder / name).is_dir():
            raise HepmvaError(f"{folder / name} is a folder. Move it, or choose another --out.")
        if any(_same_file(folder / name, path) for path in plan.input_files()):
            raise HepmvaError(
                f"{folder / name} is an input of the study, and would be overwritten. "
                "Choose another folder with --out."
            )
    try:
        settings = folder.resolve() / "study.toml"
        foreign = [
            folder / n for n in further if (folder / n).exists() and n not in written_files(folder)
        ]
        if writes_study and settings.exists() and HEADING.encode() not in settings.read_bytes():
            foreign.append(settings)
        if foreign:
            raise HepmvaError(
                f"{foreign[0]} is not a result of hepmva train, and would be overwritten. "
                "Choose another folder with --out."
            )
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise HepmvaError(
            f"Cannot write into {folder}: {error.strerror}. Choose another folder with --out."
        ) from None
    if (folder / LOCK).exists():
        with owned(folder):
            pass


def _same_file(first: Path, second: Path) -> bool:
    first, second = first.resolve(), second.resolve()  # Also through folders yet to be made.
    return first.exists() and second.exists() and first.samefile(second)


def _write_scores(path: Path, columns: Mapping[str, Any]) -> None:
    """In blocks, and without the conversions of `write_table`, which copy every text."""
    types = {name: column[:0] for name, column in columns.items()}
    with atomic_path(path) as temporary, output_format(path)(temporary, types, "") as write:
        for rows in spill.row_blocks(len(columns["fold"]), 8 * len(columns)):
            write({name: column[rows] for name, column in columns.items()})


def _write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
