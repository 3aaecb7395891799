"""A classification's figures as a table of headlines and as plain sentences."""

from collections.abc import Iterable, Sequence

import numpy as np

from hepmva.pictures import Table
from hepmva.study.judging.cuts import cut_text
from hepmva.study.judging.differences import lead_text
from hepmva.study.judging.overtraining import OVERTRAINING_CAPTION, overtraining_cell
from hepmva.study.judging.results import Finding
from hepmva.study.judging.tested import Contender, trained
from hepmva.study.judging.wording import UNDEFINED, listed, number, percent, with_error
from hepmva.study.outcome import Outcome

WORKING_POINTS = {"1%": 0.01, "10%": 0.1, "30%": 0.3}
_SUSPICIOUS_AUC = 0.9995


def class_comparison(outcome: Outcome, ranked: Sequence[Contender]) -> Table:
    """Return one row of headline figures per contender."""
    caption = "All on events that the model did not train on. "
    if "classes" in ranked[0].figures:
        caption += "The AUC is the mean over the classes, each against the rest, and the "
        caption += "accuracy is for an even mix of them. "
    if "best_cut" in ranked[0].figures:
        caption += "“Eff. 1%” is the signal efficiency at 1% background efficiency, and Asimov Z "
        caption += "is the expected significance after the best cut. "
    if outcome.balanced:
        caption += (
            "The log loss has equalised classes, as in training, and the rest physical weights. "
        )
    else:
        caption += "Physical weights. "
    return _table("Methods compared", caption + OVERTRAINING_CAPTION, map(_headlines, ranked))


def class_details(ranked: Sequence[Contender]) -> Table:
    """Return the figures and errors for which the headlines have no room."""
    caption = "Physical weights, and statistical errors of the test events. The separation of the "
    caption += "score is 0 for equal shapes, and 1 for no overlap."
    if "separation" not in ranked[0].figures:
        caption = "Physical weights."
    return _table("Figures in detail", caption, map(_details, ranked))


def _table(title: str, caption: str, rows: Iterable[dict[str, str]]) -> Table:
    cells = list(rows)
    values = [list(row.values()) for row in cells]
    return Table(title=title, caption=caption, columns=list(cells[0]), rows=values)


def _headlines(contender: Contender) -> dict[str, str]:
    figures = contender.figures
    cells = {"Method": contender.name, "AUC": with_error(figures["auc"], figures["auc_error"])}
    if "balanced_accuracy" in figures:
        cells["Accuracy"] = percent(figures["balanced_accuracy"])
    if "best_cut" in figures:
        for key, efficiency in figures["signal_efficiency"].items():
            cells[f"Eff. {key}"] = f"{efficiency:.1%}"
        cut = figures["best_cut"]["asimov_z"]
        cells["Asimov Z"] = number(cut["significance"], 3) if cut else UNDEFINED
    cells["Log loss"] = number(figures["log_loss"])
    cells["Overtraining p"] = overtraining_cell(contender)
    return cells


def _details(contender: Contender) -> dict[str, str]:
    figures = contender.figures
    cells = {"Method": contender.name, "Test AUC": number(figures["auc"])}
    if len(folds := figures["fold_auc"]) > 1:
        cells["Lowest fold"] = number(np.fmin.reduce(folds))
        cells["Highest fold"] = number(np.fmax.reduce(folds))
    cells["Training AUC"] = number(figures.get("train_auc", np.nan))
    if "separation" in figures:
        for key, error in figures["signal_efficiency_error"].items():
            cells[f"Eff. {key}"] = percent(figures["signal_efficiency"][key], error)
        cells["Separation"] = number(figures["separation"], 3)
    return cells


def class_findings(outcome: Outcome, ranked: Sequence[Contender]) -> list[Finding]:
    """Say which method is best, how good it is, and where to cut."""
    best, *others = trained(ranked)
    auc, error = best.figures["auc"], best.figures["auc_error"]
    if auc - 0.5 <= 3 * error:
        text = (
            f"No method is clearly better than guessing: {best.name} has an AUC of "
            f"{with_error(auc, error)}, and 0.5 is chance. Try other variables or more events."
        )
        return [Finding("warning", text)]
    findings = [Finding("good", _best_method_text(best, others))]
    for reference in ranked:
        if not reference.method:
            area = reference.figures["auc"]
            text = f"For comparison, {reference.name} has an AUC of {area:.4f} on the same events."
            findings.append(Finding("note", text))
    if auc > _SUSPICIOUS_AUC:
        text = "The separation is almost perfect. Check that no variable gives the class away."
        findings.append(Finding("warning", text))
    if useless := [
        one.name for one in others if one.figures["auc"] - 0.5 <= 3 * one.figures["auc_error"]
    ]:
        findings.append(Finding("note", f"No better than guessing: {listed(useless)}."))
    if "best_cut" in best.figures:
        findings.append(_cut_finding(outcome, best))
    return findings


def _best_method_text(best: Contender, others: Sequence[Contender]) -> str:
    figures = best.figures
    area = with_error(figures["auc"], figures["auc_error"])
    text = f"{best.name} reaches an AUC of {area}."
    if others:
        text = f"{best.name} separates best, with an AUC of {area}. "
        text += lead_text(others, lambda one: number(one.figures["auc"]))
    subject = best.name if others else "It"
    if "balanced_accuracy" in figures:
        accuracy = percent(figures["balanced_accuracy"])
        return f"{text} {subject} gets the class right for {accuracy} of an even mix of events."
    kept = percent(figures["signal_efficiency"]["10%"])
    return f"{text} {subject} keeps {kept} of the signal while rejecting 90% of the background."


def _cut_finding(outcome: Outcome, best: Contender) -> Finding:
    cut = best.figures["best_cut"]["asimov_z"]
    if cut is None:
        return Finding("note", "No cut is proposed: any would rest on a handful of events.")
    before = cut["significance_without_cut"]
    if cut["significance"] <= before:
        text = f"No cut on the {best.name} score raises the expected significance above the "
        return Finding("note", f"{text}{number(before, 3)} that all events give.")
    text = (
        f"The cut {best.name} ≥ {cut_text(cut)} leaves {number(cut['signal'], 3)} "
        f"signal and {number(cut['background'], 3)} background events, and raises the expected "
        f"significance (Asimov Z, no systematic errors) from {number(before, 3)} to "
        f"{with_error(cut['significance'], cut['significance_error'])}."
    )
    if (outcome.weights == 1).all():
        text += " The events have no weights, so these yields are just the sizes of your samples."
        return Finding("note", text)
    if cut["signal"] + cut["background"] < 0.1:
        return Finding("note", f"{text} Are the weights scaled to your luminosity?")
    return Finding("good", text)
