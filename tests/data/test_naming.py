import pytest

from hepmva.data import (
    Column,
    find_event_key,
    looks_like_identifier,
    looks_like_truth,
    looks_like_weight,
)

ROLES = {
    looks_like_weight: "weight f_weight int_weight KaggleWeight mcWeight genWeight SumWeights w "
    "scaleFactor_ELE mc_sf muonSF XSection evtwgt eventweight puWeightUp",
    looks_like_identifier: "event EventId eventNumber run run_number evt lumiBlock index f_run "
    "luminosityBlock channelNumber classID id EventInfoAuxDyn.eventNumber",
    looks_like_truth: "genZ1pt GenMET_pt true truth_m jet_trueflav lep_truthMatched LHE_HT "
    "Jet_hadronFlavour Pileup_nTrueInt isSignal labels",
}
INPUTS = (
    "f_Z1mass X_wt W w1 mW weighted_eta fWidth energy nitrogen Jet_ID lep_isTightID PID1 id1 "
    "n_events event_shape eventSphericity running_mass refractive_index charge njets MET_sumEt "
    "isSFOS time transfer channel x0 f1 KD Δφ"
)


@pytest.mark.parametrize("role", ROLES)
def test_roles_are_recognised_and_inputs_left_alone(role):
    assert [name for name in ROLES[role].split() if not role(name)] == []
    assert [name for name in INPUTS.split() if role(name)] == []


def test_the_event_key():
    assert find_event_key(["run", "evt", "eventNumber"]) == "eventNumber"
    assert find_event_key(["x", "EventId"]) == "EventId"
    assert find_event_key(["run", "index", "EventWeight", "nEvents"]) is None
    assert find_event_key({"Event.Number": Column("integer", 1), "event": Column("text")}) is None
