"""Which inputs `apply` writes to which file, and which files it must leave alone."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from hepmva.data import Source, list_tables
from hepmva.data.opening import file_identity
from hepmva.data.writers import output_format
from hepmva.errors import HepmvaError, suggest

_PLACEHOLDER = re.compile(r"\{(\w*)\}")


def plan_outputs(
    out: str | os.PathLike[str], sources: Sequence[Source], models: Sequence[Path], overwrite: bool
) -> dict[Path, list[Source]]:
    """Return the sources of each output: all in one, or one each if ``out`` has placeholders."""
    template = os.fspath(out)
    outputs: dict[Path, list[Source]] = {}
    for source in sources:
        outputs.setdefault(_filled(template, source), []).append(source)
    tables = [table for source in sources for table in (source, *source.friends)]
    inputs = {file_identity(path): path for path in [*models, *(t.path for t in tables)] if path}
    for path, group in outputs.items():
        output_format(path)
        if len(group) > 1 and _PLACEHOLDER.search(template):
            raise HepmvaError(
                f"{group[0].name} and {group[1].name} would both be written to {path}. "
                "Add {stem}, {folder} or {tree} to the output's name."
            )
        # Resolving first also sees through a folder that does not exist yet: new/../input.root.
        if (existing := path.resolve()).is_file():
            if (clash := inputs.get(file_identity(existing))) is not None:
                raise HepmvaError(
                    f"Writing {path} would overwrite the input {clash}. Choose another output."
                )
            if not overwrite and _holds_other_data(existing):
                raise HepmvaError(
                    f"{path} holds a table that is not an earlier output of apply. "
                    "Choose another output, or ask for it to be replaced with --overwrite."
                )
    return outputs


def _filled(template: str, source: Source) -> Path:
    def value(placeholder: re.Match[str]) -> str:
        location = source.path or source.url
        if location is None:
            raise HepmvaError(f"A table in memory has no name to fill {placeholder[0]} with.")
        file = Path(location).absolute()
        values = {
            "stem": re.sub(r"\.[A-Za-z]\w*(\.(gz|bz2|xz|zst))?(\?.*)?$", "", file.name),
            "folder": file.parent.name,
            "tree": re.sub(r"\W", "_", source.tree or ""),
        }
        if placeholder[1] not in values:
            hint = suggest(placeholder[1], values)
            raise HepmvaError(f"The output {template} has an unknown placeholder. {hint}")
        return values[placeholder[1]]

    return Path(_PLACEHOLDER.sub(value, template)).expanduser()


def _holds_other_data(path: Path) -> bool:
    """A shell that expands ``--out *.root`` makes the first data file the output."""
    try:
        tables = list_tables(path)
    except HepmvaError:
        return False
    return any(table.n_rows and not _is_output(table) for table in tables)


def _is_output(table: Source) -> bool:
    prefixes = [name.removesuffix("passed") for name in table.columns if name.endswith("passed")]
    return any(name.startswith(f"{prefix}score") for prefix in prefixes for name in table.columns)
