"""Write ttreeformula.json: what ROOT's TTreeFormula gives for some expressions.

Run it with a Python that has ROOT. It needs nothing of hepmva.
"""

import json
from array import array
from pathlib import Path

import ROOT

EVENTS = {
    "x": [2.5, -0.5, 0.0, 7.25, -3.5, 800.0],
    "y": [3.0, 2.0, 0.0, -2.5, 0.25, -800.0],
    "i": [7, -7, 0, 12, 5, 1],
    "j": [2, 3, 1, 5, 2, 4],
    "Jet_pt": [[], [50.0], [40.0, 60.0, 20.0], [10.0, 5.0], [33.0], [1.0, 2.0, 3.0, 4.0]],
    "Jet_eta": [[], [3.0], [0.5, -2.75, 1.0], [-1.0, 0.0], [0.25], [1.0, -2.0, 3.0, -4.0]],
    "Muon_jet": [[], [0], [2, 0], [], [0], [3, 3, 1]],
    "era": ["A", "B", "AB", "A", "C", "B"],
}
ONE_ARGUMENT = """
    sqrt log log10 exp sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh sq abs fabs int
    sign floor ceil round trunc erf erfc log2 log1p expm1 exp2 cbrt rint
    TMath::Sqrt TMath::Log TMath::Log10 TMath::Log2 TMath::Exp TMath::Sin TMath::Cos TMath::Tan
    TMath::ASin TMath::ACos TMath::ATan TMath::SinH TMath::CosH TMath::TanH TMath::ASinH
    TMath::ACosH TMath::ATanH TMath::Sq TMath::Abs TMath::Floor TMath::Ceil TMath::FloorNint
    TMath::CeilNint TMath::Nint TMath::Erf TMath::Erfc TMath::Freq TMath::Gaus TMath::BreitWigner
    TMath::IsNaN TMath::Finite TVector2::Phi_mpi_pi std::abs
"""
TWO_ARGUMENTS = """
    atan2 pow min max fmin fmax hypot copysign TMath::ATan2 TMath::Power TMath::Min TMath::Max
    TMath::Hypot TMath::Sign
"""
FORMULAS = """
    i/j x/y x/y/j x/j*i x*i/j x-y-i x-y+i i%j x%j -i%j i*j%3 i+j%3 i/2%3 (i%j)%2 fmod(x,j)
    -x^2 -2^2 j^-1 x**2 2*j^2 j^2/3 x*-y x--y -x+y 1e-1*x 1.e+2+x 0x1F&i
    2^-j*3 x*-y*2
    x/-j*3 x/-j/3 x*-y+1 x/j^-1 2^-j+1 x<-1 x>-y-1 -x*-y !x^0 !i%2 i*!x+1
    x+-y-1 x-+y+1 Sum$(Jet_pt[1]) Length$(Jet_pt[1]) Sum$(Jet_pt[1]>30) Max$(Jet_pt[1])
    i&j i|j j<<2 (i*i)>>1 i&3|8 8|i&3 i&2==2 (i&2)==2 x&3 j<<1>5
    x>y x>=0 x<y x<=0 x==0 x!=0 !x !!x !x+1 !x*2 !i==1 !i>0 !(x>0) x&&y x||y x>0||y>0&&i>5 (x>0)*y
    x>0?y:i x>0?1:(y>0?2:3) x>0?1:y>0?2:3 (x>0?1:2)+y x>0&&y>0?1:2 pi*x TMath::Pi()*x
    TMath::TwoPi() TMath::E() TMath::C() TMath::RadToDeg()
    TMath::Gaus(x,1,2,1) TMath::BreitWigner(x,1,2) TMath::Prob(x,j) TMath::Range(0,3,x)
    TMath::Gamma(j/2) TMath::LnGamma(j/2) TMath::ErfInverse(j/6) TMath::NormQuantile(j/6)
    ROOT::VecOps::DeltaPhi(x,y) ROOT::VecOps::DeltaR(i,j,x,y)
    era=="A" era!="A" strstr(era,"B") Entry$ LocalEntry$
    Jet_pt Jet_pt[] Jet_pt[1] Jet_pt[j-1] Jet_pt*x Jet_pt-Jet_pt[0] Jet_pt[Muon_jet]
    Jet_pt[Muon_jet[0]] Jet_pt*Iteration$ Alt$(Jet_pt[1],-1)
    Alt$(Jet_pt[2],x) Sum$(Jet_pt) Sum$(x) Sum$(Jet_pt>30&&abs(Jet_eta)<2.5)
    Sum$(Jet_pt*(Iteration$<2)) Length$(Jet_pt) Length$(Jet_pt>30) Length$(x) @Jet_pt.size()
    Max$(Jet_pt) Max$(-Jet_pt) Min$(Jet_pt) Min$(Jet_eta) Max$(x) Sum$(Jet_pt==Max$(Jet_pt))
    MaxIf$(Jet_pt,Jet_eta<0.75) MinIf$(Jet_pt,Jet_eta<0.75) MaxIf$(Jet_eta,Jet_eta<0)
    MinIf$(Jet_pt,x>0) Jet_pt/Sum$(Jet_pt) Sum$(Jet_pt)+Sum$(Muon_jet)
"""


def filled_tree():
    tree = ROOT.TTree("events", "")
    numbers = {name: array("d" if name in "xy" else "i", [0]) for name in "xyij"}
    for name, buffer in numbers.items():
        tree.Branch(name, buffer, f"{name}/{buffer.typecode.upper()}")
    objects = {
        "Jet_pt": ROOT.std.vector["float"](),
        "Jet_eta": ROOT.std.vector["float"](),
        "Muon_jet": ROOT.std.vector["int"](),
        "era": ROOT.std.string(),
    }
    for name, container in objects.items():
        tree.Branch(name, container)
    for entry in range(len(EVENTS["x"])):
        for name, buffer in numbers.items():
            buffer[0] = EVENTS[name][entry]
        for name, container in objects.items():
            container.clear()
            container += EVENTS[name][entry]
        tree.Fill()
    tree.ResetBranchAddresses()
    return tree


def answers(tree, text):
    """Return each event's list of values, which is empty where an index is out of range."""
    formula = ROOT.TTreeFormula("formula", text, tree)
    assert formula.GetNdim(), f"ROOT refuses {text}"
    values = []
    for entry in range(tree.GetEntries()):
        tree.LoadTree(entry)
        values.append([formula.EvalInstance(instance) for instance in range(formula.GetNdata())])
    return values


if __name__ == "__main__":
    events = filled_tree()
    texts = [f"{name}(x)" for name in ONE_ARGUMENT.split()]
    texts += [f"{name}(x,y)" for name in TWO_ARGUMENTS.split()] + FORMULAS.split()
    record = {"ROOT": ROOT.gROOT.GetVersion(), "events": EVENTS}
    record |= {text: answers(events, text) for text in texts}
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
    Path(__file__).with_name("ttreeformula.json").write_text(f"{{\n{lines}\n}}\n")
