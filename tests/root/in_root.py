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


def in_data_frame(call):
    ROOT.gInterpreter.Declare('#include "bdt.h"\n#include "jets.h"')
    with ROOT.TFile("events.root") as file:
        tree = file["Events"]
        tree.AddFriend("scores", "scores.root")
        frame = ROOT.RDataFrame(tree).Define("from_header", call["bdt"])
        frame = frame.Define("jet_scores", call["jets"]).Alias("from_friend", "scores.score")
        columns = frame.AsNumpy(["from_header", "from_friend", "jet_scores"])
        found = {name: columns[name].tolist() for name in ("from_header", "from_friend")}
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
