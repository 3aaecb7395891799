"""Is the best method really ahead of the others?"""

from collections.abc import Callable, Sequence

from hepmva.metrics.paired import FIGURE_LABELS, Figure, difference, event_numbers, measure
from hepmva.pictures import Picture, Table
from hepmva.study.judging.tested import Contender, Tested, trained
from hepmva.study.judging.wording import listed, number, probability, with_error
from hepmva.study.outcome import Outcome

THRESHOLD = 0.05


def compare_with_best(
    outcome: Outcome, tested: Tested, ranked: Sequence[Contender], figure: Figure
) -> list[Picture]:
    """Test each contender against the best method, and note the result in its figures."""
    best = trained(ranked)[0]
    others = [one for one in ranked if one is not best]
    if not others:
        return []
    keys = None if outcome.keys is None else outcome.keys[tested.rows]
    events = event_numbers(keys, len(tested.rows))
    of_best = measure(tested.y, best.scores, tested.weights, figure)
    rows = []
    for one in others:
        gap = difference(measure(tested.y, one.scores, tested.weights, figure), of_best, events)
        differs = bool(gap.pvalue < THRESHOLD)
        one.figures["difference_from_best"] = gap._asdict() | {"significant": differs}
        is_ahead = (gap.value > 0) == (figure == "auc")
        verdict = ("ahead" if is_ahead else "behind") if differs else "no clear difference"
        cells = [number(one.figures[figure]), with_error(gap.value, gap.error)]
        rows.append([one.name, *cells, probability(gap.pvalue), verdict])
    table = Table(
        title="Do the methods really differ?",
        caption=f"Each against {best.name}, on the same events, so most of their statistical "
        f"errors cancel. A p-value below {THRESHOLD} counts as a real difference between these "
        "fitted models; training anew on other events would add some scatter.",
        columns=["Method", FIGURE_LABELS[figure], f"Minus {best.name}", "p-value", "Verdict"],
        rows=rows,
    )
    return [table]


def lead_text(others: Sequence[Contender], shown: Callable[[Contender], str]) -> str:
    """Say whether the best method leads ``others``, which `compare_with_best` has tested."""
    level = [one for one in others if not one.figures["difference_from_best"]["significant"]]
    first = (level or others)[0]
    pvalue = probability(first.figures["difference_from_best"]["pvalue"])
    test = f"paired test, p {pvalue if pvalue.startswith('<') else f'= {pvalue}'}"
    if not level:
        return f"Its lead is real: {first.name} is next, at {shown(first)} ({test})."
    text = f"Its lead over {first.name}, at {shown(first)}, may be chance ({test})"
    if len(level) > 1:
        text += f", and so may that over {listed((one.name for one in level[1:]), most=4)}"
    return f"{text}."
