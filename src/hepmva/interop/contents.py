"""What all readers of foreign files share: bounded reading, and the wording of faults."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hepmva.errors import HepmvaError
from hepmva.expressions import Expression
from hepmva.models.archive import Damaged
from hepmva.models.recipe import Variable

MAX_BYTES = 2**30
MAX_VARIABLES = 20_000
MAX_OUTPUTS = 10_000

_GZIP_START = b"\x1f\x8b"


class Unsupported(Exception):
    """The file is sound, but uses what the message names."""


def read_text(path: Path, most: int | None = None) -> str:
    """Return a plain or gzipped file's text, or its first ``most`` bytes."""
    with path.open("rb") as file:
        is_packed = file.peek(2).startswith(_GZIP_START)
        size = path.stat().st_size
        limit = min(MAX_BYTES, max(2**24, 100 * size) if is_packed else size)
        content = (gzip.GzipFile(fileobj=file) if is_packed else file).read(most or limit + 1)
    if len(content) > limit:
        raise Damaged(f"it would unpack to more than {limit:,} bytes")
    return content.decode("utf-8-sig", errors="replace")


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Turn whatever goes wrong with a model into an error that names it."""
    try:
        with np.errstate(all="ignore"):  # Forms refuse what is not finite.
            yield
    except Unsupported as error:
        raise HepmvaError(
            f"The model {source} uses {error}, which hepmva cannot read. See "
            "docs/foreign-models.md for what it can, or train the model again with hepmva."
        ) from None
    except (Damaged, HepmvaError) as error:
        raise HepmvaError(f"Cannot read the model {source}: {str(error).rstrip('.')}.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise _damaged(source, "it is cut off, or some of its bytes have changed") from error
    except OSError as error:
        raise HepmvaError(f"Cannot read the model {source}: {error.strerror or error}.") from None
    except KeyError as error:
        raise _damaged(source, f"it lacks {str(error)[:60]}") from error
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
        raise _damaged(source, f"its parts do not fit together ({str(error)[:80]})") from error


def expect(holds: Any, fault: str) -> None:
    if not holds:
        raise Damaged(fault)


def count(text: Any, what: str, most: int) -> int:
    """Return a size that a file states, before anything of that size is made."""
    number = int(text)
    expect(1 <= number <= most, f"it states {number:,} {what}, where 1 to {most:,} are allowed")
    return number


def literal_variables(
    names: Sequence[str], labels: dict[int, tuple[str, ...]]
) -> tuple[Variable, ...]:
    """Return variables that are columns of exactly these names."""
    return tuple(
        Variable(Expression.column(str(name)), labels=labels.get(position))
        for position, name in enumerate(names)
    )


def _damaged(source: object, fault: str) -> HepmvaError:
    return HepmvaError(f"The model {source} is damaged: {fault}. Copy or save it again.")
