import re
from pathlib import Path

import pytest

import hepmva

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("package", [hepmva, hepmva.diagnostics, hepmva.metrics, hepmva.jets])
def test_every_listed_name_exists(package):
    for name in package.__all__:
        assert getattr(package, name) is not None
    assert not hasattr(package, "no_such_name")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_use_real_names_and_links(page):
    text = page.read_text(encoding="utf-8")
    for package, name in re.findall(r"\bhepmva\.(?:(diagnostics|metrics|jets)\.)?(\w+)\(", text):
        assert name in (getattr(hepmva, package) if package else hepmva).__all__
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
            assert anchor in slugs
