"""Tell other programs' models from how their files begin, without importing any reader."""

import re
from pathlib import Path
from typing import Any

from hepmva.interop.contents import read_text, reading
from hepmva.models.archive import Damaged

_START_OF = {
    "TMVA": r"\s*<(\?xml|MethodSetup|!)",
    "XGBoost": r'\s*\{\s*"',
    "LightGBM": r"\s*tree\s+version=",
}
_HINTS = {
    r"\{L\x00|binf\x00": "it is in XGBoost's binary format. Write it with save_model('model.json')",
    r'\s*\[\s*\{\s*"nodeid"|booster\[0\]': "it is XGBoost's dump, which lacks the base score and "
    "objective. Write the model with save_model('model.json')",
    r"#GEN -\*-": "it is in TMVA's old text format. Give the .weights.xml file",
}


def foreign_format(path: Path) -> str | None:
    """Return "TMVA", "XGBoost" or "LightGBM" if the file begins as their models do."""
    if not path.is_file():
        return None
    with reading(path):
        start = read_text(path, most=256)
        for pattern, hint in _HINTS.items():
            if re.match(pattern, start):
                raise Damaged(hint)
    return next((name for name, pattern in _START_OF.items() if re.match(pattern, start)), None)


def foreign_library(estimator: Any) -> str | None:
    """Return "xgboost" or "lightgbm" for an estimator or a booster of theirs."""
    packages = {base.__module__.partition(".")[0] for base in type(estimator).__mro__}
    return min(packages & {"xgboost", "lightgbm"}, default=None)
