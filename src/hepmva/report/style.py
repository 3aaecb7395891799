"""The look of the report's plots: mplhep's, at the size of a page."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import mplhep

# Petroff's ten colours for colour-blind readers, then six more. Place -1 is neutral.
PALETTE = (
    *("#3f90da", "#bd1f01", "#ffa90e", "#832db6", "#94a4a2", "#a96b59", "#e76300", "#b9ac70"),
    *("#717581", "#92dadd", "#1b7837", "#e377c2", "#08306b", "#7fbc41", "#008b8b", "#222222"),
)

_PAGE_STYLE: dict[str, Any] = {
    "font.family": ["TeX Gyre Heros", "DejaVu Sans"],
    "font.size": 13,
    "axes.titley": 1.0,  # Spares matplotlib from measuring every label to place no title.
    "axes.linewidth": 1.1,
    "axes.unicode_minus": True,
    "axes.formatter.limits": (-3, 6),
    "legend.fontsize": 11,
    "legend.labelspacing": 0.3,
    "svg.hashsalt": "hepmva",  # The same results give the same page.
    "savefig.dpi": 150,
    **{f"{axis}tick.labelsize": 11.5 for axis in "xy"},
    **{f"{axis}tick.major.size": 7 for axis in "xy"},
    **{f"{axis}tick.minor.size": 3.5 for axis in "xy"},
}
_in_use = threading.Lock()


@contextmanager
def page_style() -> Iterator[None]:
    """Draw in the report's style, and leave the user's matplotlib settings as they were."""
    styles: Any = ["default", mplhep.style.ROOT, _PAGE_STYLE]
    with _in_use, matplotlib.style.context(styles), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The caption has the name in full.
        yield


def colour(place: int) -> str:
    """Return the colour at a place in the palette."""
    return PALETTE[place % len(PALETTE)]


def shortened(text: str, most: int = 28) -> str:
    """Cut the middle out of a name that would crowd out its plot."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"
