"""A weight file's XML, and the header that all methods share."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from hepmva.interop.contents import MAX_OUTPUTS, Unsupported, count, expect, read_text
from hepmva.models.archive import Damaged
from hepmva.models.form import Floats

MAX_VARIABLES = 2000
MAX_PDFS = 3000  # Each becomes a table of 10,000 points.
MAX_TRANSFORMS = 16
MAX_KERNELS = 100_000  # Each is evaluated at all those points.


class Setup:
    """One method, as ``<MethodSetup>`` or a category's ``<SubMethod>`` describes it.

    Attributes:
        method: its type, such as "BDT".
        task: "Classification", "Multiclass" or "Regression".
    """

    def __init__(self, element: Element, outer: "Setup | None" = None) -> None:
        self.element = element
        method, _, self.title = element.attrib["Method"].partition("::")
        self.method = method.split()[-1]
        self.info = {
            i.attrib["name"]: i.get("value", "") for i in element.iterfind("GeneralInfo/*")
        }
        self.options = {
            option.attrib["name"].lower(): (option.text or "").strip()
            for option in element.iterfind("Options/Option")
        }
        self.variables = _in_order(element, "Variables/Variable", "VarIndex")
        self.n_inputs = count(len(self.variables), "variables", MAX_VARIABLES)
        self.spectators = element.findall("Spectators/Spectator")
        self.targets = _in_order(element, "Targets/Target", "TargetIndex")
        self.classes = [c.attrib["Name"] for c in _in_order(element, "Classes/Class", "Index")]
        self.task: str = self.info.get("AnalysisType", "Classification").capitalize()
        if outer is not None:
            self.task, self.classes, self.targets = outer.task, outer.classes, outer.targets
        expect(self.task in ("Classification", "Multiclass", "Regression"), "its task is unknown")
        expect(self.task != "Multiclass" or len(self.classes) > 1, "it does not list its classes")
        self.weights = child(element, "Weights")
        widths = {"Multiclass": len(self.classes), "Regression": len(self.targets) or 1}
        self.n_outputs = count(widths.get(self.task, 1), "outputs", MAX_OUTPUTS)
        if self.flag("Normalise"):
            raise Unsupported("the option Normalise of TMVA 3")

    @classmethod
    def read(cls, path: Path) -> "Setup":
        text = read_text(path)
        expect("<!DOCTYPE" not in text, "it has a DOCTYPE, which TMVA never writes")
        try:
            root = fromstring(text.lstrip())
        except ParseError as error:
            raise Damaged(f"its XML is cut off or damaged ({error}). Copy it again") from None
        expect(root.tag == "MethodSetup", "this XML is no TMVA weight file")
        for tag, most in (("PDF", MAX_PDFS), ("Transform", 64 * MAX_TRANSFORMS)):
            expect(sum(1 for _ in root.iter(tag)) <= most, f"it has more than {most:,} <{tag}>")
        smeared = root.iterfind(".//PDF[@InterpolMethod='5']/Histogram")
        n_kernels = sum(len(numbers(histogram)) for histogram in smeared)
        expect(n_kernels <= MAX_KERNELS, f"its KDE histograms have more than {MAX_KERNELS:,} bins")
        return cls(root)

    def option(self, name: str, default: str) -> str:
        return self.options.get(name.lower(), default)

    def flag(self, name: str, default: bool = False) -> bool:
        return self.option(name, str(default)).lower() in ("true", "t", "1", "ktrue")

    def choice(self, name: str, default: str, known: dict[str, str]) -> str:
        """Return what ``known`` has for an option's value, whatever its case."""
        value = self.option(name, default)
        if value.lower() not in known:
            raise Unsupported(f"TMVA's {self.method} with {name}={value[:40]!r}")
        return known[value.lower()]


def child(element: Element, path: str) -> Element:
    found = element.find(path)
    if found is None:
        raise Damaged(f"it lacks <{path}> in <{element.tag[:40]}>")
    return found


def numbers(element: Element) -> Floats:
    """Return the numbers in an element's text."""
    return np.array((element.text or "").split(), np.float64)


def singles(values: object) -> Floats:
    """Round to the float32 in which TMVA keeps most numbers."""
    return np.asarray(values, np.float64).astype(np.float32).astype(np.float64)


def _in_order(element: Element, path: str, index: str) -> list[Element]:
    return sorted(element.iterfind(path), key=lambda item: int(item.get(index, 0)))
