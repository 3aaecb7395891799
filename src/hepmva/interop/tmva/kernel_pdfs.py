"""TMVA's ``PDFInterpol=KDE``: a Gaussian about each bin of the stored histogram.

TMVA's loops stop one bin short, in what they read and in what they fill, and so do these.
"""

from xml.etree.ElementTree import Element

import numpy as np

from hepmva.interop.tmva.setup import singles
from hepmva.models.form import Floats

_ADAPTIVE = "2"
_RENORMALISED, _MIRRORED = "2", "3"


def kernel_table(pdf: Element, edges: Floats, contents: Floats, fine_edges: Floats) -> Floats:
    """Return the smoothed contents between ``fine_edges``."""
    centres = (edges[1:] + edges[:-1]) / 2
    variance = np.average((centres - np.average(centres, weights=contents)) ** 2, weights=contents)
    width = singles(np.sqrt(2 * variance) * (4 / 3 / contents.sum()) ** 0.2)
    widths, border = np.full(len(contents), width), pdf.attrib["KDE_border"]
    if pdf.attrib["KDE_iter"] == _ADAPTIVE:
        pilot = _spread(centres, contents, widths, edges, border)
        integral = 0.0
        for area in pilot * np.diff(edges):
            integral = float(np.float32(integral + area))
        pilot = singles(pilot / integral)
        widths = singles(singles(singles(pdf.attrib["KDE_finefactor"]) * width) / np.sqrt(pilot))
    return _spread(centres, contents, widths, fine_edges, border)


def _spread(
    centres: Floats, contents: Floats, widths: Floats, edges: Floats, border: str
) -> Floats:
    from scipy.special import erf

    edges, n_bins = singles(edges), len(contents)
    sums = np.zeros(len(edges) - 1, np.float32)
    for source in np.flatnonzero(contents[:-1]):
        means = [centres[source]]
        if border == _MIRRORED and source + 1 < n_bins // 5:
            means.append(2 * edges[0] - centres[source])
        if border == _MIRRORED and source + 1 > 4 * n_bins // 5:
            means.append(2 * edges[-1] - centres[source])
        for mean in singles(means):
            below = erf(singles((edges - mean) / widths[source])) / 2
            total = below[-1] - below[0] if border == _RENORMALISED else 1.0
            shares = singles(np.diff(below[:-1]) * singles(1 / total))
            sums[:-1] += (contents[source] * shares).astype(np.float32)
    return sums.astype(np.float64)
