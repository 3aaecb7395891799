import inspect
import re
from pathlib import Path

import pytest

import hepmva

PAGES = (Path(__file__).parents[1] / "docs" / "api").glob("*.md")
HEADINGS = re.findall(r"^## (\w+)$", "".join(p.read_text(encoding="utf-8") for p in PAGES), re.M)


@pytest.mark.parametrize("package", [hepmva, hepmva.diagnostics, hepmva.metrics, hepmva.jets])
def test_every_public_name_is_in_the_reference(package):
    names = {name for name in package.__all__ if not inspect.ismodule(getattr(package, name))}
    assert names - set(HEADINGS) == set(), "Run `make api`."
