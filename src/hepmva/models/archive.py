"""The container of a model file: a zip of one JSON document, ``.npy`` arrays and a checksum."""

import hashlib
import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hepmva.data.atomic import atomic_path
from hepmva.errors import HepmvaError

FORMAT = "hepmva model"
FORMAT_VERSION = 1
MAX_BYTES = 4 * 2**30
MAX_DOCUMENT_BYTES = 32 * 2**20
MAX_MEMBERS = 65_000

_DOCUMENT, _CHECKSUM = "model.json", "sha256.txt"
_ZIP_START = b"PK\x03\x04"


class Damaged(Exception):
    """The file is not as hepmva wrote it. The message says in what way."""


def write_archive(path: Path, document: dict[str, Any], arrays: Mapping[str, bytes]) -> None:
    """Write the file whole or not at all. The same contents always give the same bytes."""
    document = {"format": FORMAT, "version": FORMAT_VERSION, **document}
    members = {_DOCUMENT: json.dumps(document, indent=1, allow_nan=False).encode(), **arrays}
    members[_CHECKSUM] = _checksum(members)
    _check_limits(path, {name: len(content) for name, content in members.items()})
    unpacked = sum(map(len, members.values()))
    with atomic_path(path) as temporary:
        for compression in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):
            with zipfile.ZipFile(temporary, "w") as archive:
                for name, content in members.items():
                    entry = zipfile.ZipInfo(name)  # Dated 1980, whenever it is written.
                    entry.create_system, entry.external_attr = 3, 0o644 << 16
                    archive.writestr(entry, content, compression, compresslevel=3)
            if not _swells(temporary, unpacked):
                break


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the document and all members, after checking sizes, version and checksum."""
    try:
        with path.open("rb") as file:
            if file.read(4) != _ZIP_START:
                raise _not_a_model(path)
            return _read_members(path, file)
    except OSError as error:
        raise HepmvaError(f"Cannot read the model {path}: {error.strerror or error}.") from None


def array_bytes(array: NDArray) -> bytes:
    buffer = io.BytesIO()
    little_endian = array.astype(array.dtype.newbyteorder("<"), copy=False)
    np.lib.format.write_array(buffer, little_endian, version=(1, 0), allow_pickle=False)
    return buffer.getvalue()


def bytes_array(content: bytes) -> NDArray:
    """Read a ``.npy`` member, without trusting its header for the memory to take."""
    buffer = io.BytesIO(content)
    np.lib.format.read_magic(buffer)
    shape, by_column, dtype = np.lib.format.read_array_header_1_0(buffer)
    if (
        dtype.kind not in "biuf"
        or math.prod(shape) * dtype.itemsize != len(content) - buffer.tell()
    ):
        raise Damaged("an array is not numeric, or not of the size that it states")
    flat = np.frombuffer(content, dtype, offset=buffer.tell()).astype(dtype.newbyteorder("="))
    return flat.reshape(shape, order="F" if by_column else "C")


def _read_members(path: Path, file: io.BufferedReader) -> tuple[dict[str, Any], dict[str, bytes]]:
    try:
        with zipfile.ZipFile(file) as archive:
            entries = {entry.filename: entry for entry in archive.infolist() if not entry.is_dir()}
            if _DOCUMENT not in entries:
                raise _not_a_model(path)
            sizes = {name: entry.file_size for name, entry in entries.items()}
            _check_limits(path, sizes)
            if _swells(path, sum(sizes.values())):
                raise Damaged(f"it would unpack to {sum(sizes.values()):,} bytes")
            document = json.loads(_member(archive, entries[_DOCUMENT]))
            _check_version(path, document)
            members = {name: _member(archive, entry) for name, entry in entries.items()}
    except HepmvaError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise Damaged("it is cut off, or some of its bytes have changed") from error
    if members.pop(_CHECKSUM, None) != _checksum(members):
        raise Damaged("its contents have changed since it was saved")
    return document, members


def _member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Damaged("it was packed again with another compression")
    with archive.open(entry) as member:
        return member.read(entry.file_size + 1)  # A plain read() would inflate without bound.


def _checksum(members: Mapping[str, bytes]) -> bytes:
    """List each member's SHA-256 as ``sha256sum`` does."""
    lines = (f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in sorted(members))
    return "".join(lines).encode()


def _swells(path: Path, unpacked: int) -> bool:
    return unpacked > max(64 * 2**20, 100 * path.stat().st_size)


def _check_limits(path: Path, sizes: Mapping[str, int]) -> None:
    too_large = sum(sizes.values()) > MAX_BYTES or sizes[_DOCUMENT] > MAX_DOCUMENT_BYTES
    if too_large or len(sizes) > MAX_MEMBERS:
        raise HepmvaError(
            f"The model {path} is too large: the limits are {MAX_BYTES >> 30} GiB unpacked, "
            f"{MAX_DOCUMENT_BYTES >> 20} MiB of JSON and {MAX_MEMBERS:,} arrays. "
            "Train a smaller model, or use fewer folds."
        )


def _check_version(path: Path, document: Any) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _not_a_model(path)
    version = document.get("version")
    if not isinstance(version, int) or version < 1:
        raise Damaged("it states no format version")
    if version > FORMAT_VERSION:
        raise newer(path, f"format version {version}")


def newer(path: Path, feature: str) -> HepmvaError:
    return HepmvaError(
        f"The model {path} was saved by a newer hepmva: this one does not know {feature}. "
        "Upgrade hepmva to use it."
    )


def _not_a_model(path: Path) -> HepmvaError:
    return HepmvaError(
        f"{path} is not a hepmva model. Give a .mva file from `hepmva train` or hepmva.save, "
        "TMVA's weights.xml, XGBoost's JSON or LightGBM's text model."
    )
