"""The half of test_in_root.py that runs in ROOT's Python. It needs nothing of hepmva.

It reads jobs.json in the working folder, and writes answers.json.
"""

import json
import sys
from pathlib import Path

import numpy as np
import ROOT

sys.path.append(str(Path(__file__).parents[1] / "expressions"))
import record_ttreeformula


def read(path, task, names, rows):
    reader, slots = ROOT.TMVA.Reader("Silent"), np.zeros((len(names), 1), np.float32)
    for name, slot in zip(names, slots, strict=True):
        reader.AddVariable(name, slot)
    reader.BookMVA("model", path)
    responses = []
    for row in rows:
        slots[:, 0] = row
        response = getattr(reader, f"Evaluate{task}")("model")
        responses.append([response] if task == "MVA" else list(response))
    return responses


# The lines of docs/export.md, for a model with a file per fold.
BY_FOLD = """
#include "TMVA/Reader.h"
#include "bdt_fold.h"
double read_fold(float second_pt, float central_pt, float half, std::uint64_t event) {
  static float slots[3];
  static TMVA::Reader* reader = [] {
    auto made = new TMVA::Reader("Silent");
    made->AddVariable("Jet_pt[1]", slots);
    made->AddVariable("Sum$(Jet_pt * (abs(Jet_eta) < 1))", slots + 1);
    made->AddVariable("half := met / 2", slots + 2);
    for (std::size_t k = 0; k < bdt_fold::n_folds; ++k)
      made->BookMVA("fold" + std::to_string(k), "bdt_fold" + std::to_string(k) + ".xml");
    return made;
  }();
  slots[0] = second_pt, slots[1] = central_pt, slots[2] = half;
  return (1 + reader->EvaluateMVA("fold" + std::to_string(bdt_fold::fold_of(event)))) / 2;
}
"""
READER_CALL = """read_fold(Jet_pt.size() > 1 ? Jet_pt[1] : -999,
    Sum(Jet_pt[abs(Jet_eta) < 1]), met == -999 ? met : met / 2, event)"""


def in_data_frame(call):
    ROOT.gInterpreter.Declare('#include "bdt.h"\n#include "jets.h"' + BY_FOLD)
    with ROOT.TFile("events.root") as file:
        tree = file["Events"]
        tree.AddFriend("scores", "scores.root")
        frame = ROOT.RDataFrame(tree).Define("from_header", call["bdt"])
        frame = frame.Define("jet_scores", call["jets"]).Alias("from_friend", "scores.score")
        names = ["from_header", "from_friend", "from_reader"]
        columns = frame.Define("from_reader", READER_CALL).AsNumpy([*names, "jet_scores"])
        found = {name: columns[name].tolist() for name in names}
        found["jets"] = [score for scores in columns["jet_scores"] for score in scores]
        found["n_same_event"] = tree.GetEntries("event == scores.event")
    return found


if __name__ == "__main__":
    jobs, events = json.loads(Path("jobs.json").read_text()), record_ttreeformula.filled_tree()
    answers = {
        "reader": {name: read(**job) for name, job in jobs["reader"].items()},
        "formulas": {text: record_ttreeformula.answers(events, text) for text in jobs["formulas"]},
        "frame": in_data_frame(jobs["calls"]),
    }
    Path("answers.json").write_text(json.dumps(answers))
