"""Train small models with TMVA, and store them with TMVA::Reader's responses.

Run it with a Python that has ROOT: ``python record_tmva.py FOLDER [NAME...]``. The folder ``tmva``
beside this file holds the output of ROOT 6.40.
"""

import gzip
import json
import os
import re
import sys
import tempfile
from array import array
from pathlib import Path

import numpy as np
import ROOT
from ROOT import TMVA

TREES = "NTrees=6:MaxDepth=2:nCuts=10:MinNodeSize=5%"
NETWORK = "NCycles=15:HiddenLayers=4"
LAYERS = (
    "Architecture=CPU:WeightInitialization=XAVIER:"
    "TrainingStrategy=LearningRate=1e-2,BatchSize=20,MaxEpochs=3,ConvergenceSteps=2"
)
REGIONS = [("abs(y)<=0.7", "z:x", "Fisher"), ("abs(y)>0.7&&spare<0.8", "x:y:z", "LD")]
MODELS = {
    "bdt_cost": ("Classification", "BDT", f"{TREES}:BoostType=AdaCost"),
    "bdt_NP": ("Classification", "BDT", f"{TREES}:VarTransform=N,P"),
    "bdt_U_subset": ("Classification", "BDT", f"{TREES}:VarTransform=U(z,x)+D(y,z)"),
    "bdt_grad_fisher": ("Classification", "BDT", f"{TREES}:BoostType=Grad:UseFisherCuts"),
    "bdt_grad_preselection": ("Classification", "BDT", f"{TREES}:BoostType=Grad:DoPreselection"),
    "bdt_regression_N": ("Regression", "BDT", f"{TREES}:BoostType=Grad:VarTransform=N"),
    "bdt_regression_G": ("Regression", "BDT", f"{TREES}:BoostType=Grad:VarTransform=G"),
    "bdt_regression_bagging": ("Regression", "BDT", f"{TREES}:BoostType=Bagging"),
    "bdt_regression_r2": ("Regression", "BDT", "NTrees=25:MaxDepth=2:BoostType=AdaBoostR2"),
    "bdt_regression_r2_few": ("Regression", "BDT", "NTrees=7:MaxDepth=2:BoostType=AdaBoostR2"),
    "mlp_mse": ("Classification", "MLP", f"{NETWORK}:EstimatorType=MSE:NeuronType=tanh"),
    "mlp_radial": ("Classification", "MLP", f"{NETWORK}:NeuronType=radial:VarTransform=N"),
    "mlp_linear": ("Classification", "MLP", f"{NETWORK}:NeuronType=linear:VarTransform=N,D"),
    "mlp_bnn": ("Classification", "MLP", f"{NETWORK}:TrainingMethod=BFGS:UseRegulator"),
    "mlp_regression": ("Regression", "MLP", f"{NETWORK}:EstimatorType=MSE:VarTransform=N,D"),
    "mlp_multiclass_mse": ("Multiclass", "MLP", f"{NETWORK}:EstimatorType=MSE"),
    "dl": ("Classification", "DL", f"Layout=TANH|4,RELU|3,LINEAR:VarTransform=N:{LAYERS}"),
    "dl_multiclass": (
        "Multiclass", "DL", f"Layout=SIGMOID|4,LINEAR:ErrorStrategy=MUTUALEXCLUSIVE:{LAYERS}"
    ),
    "dl_regression": (
        "Regression", "DL",
        f"Layout=RELU|4,LINEAR:ErrorStrategy=SUMOFSQUARES:VarTransform=N:{LAYERS}"
    ),
    "ld_regression_N": ("Regression", "LD", "VarTransform=N"),
    "mahalanobis": ("Classification", "Fisher", "Method=Mahalanobis:CreateMVAPdfs"),
    "likelihood_spline0": ("Classification", "Likelihood", "PDFInterpol=Spline0:Nbins=12"),
    "likelihood_spline3": ("Classification", "Likelihood", "PDFInterpol=Spline3:Nbins=12"),
    "likelihood_spline5": ("Classification", "Likelihood", "PDFInterpol=Spline5:Nbins=12"),
    "likelihood_smooth": (
        "Classification", "Likelihood", "NSmooth=5:NAvEvtPerBin=4:VarTransform=N"
    ),
    "likelihood_logit": ("Classification", "Likelihood", "TransformOutput:NSmooth=0:Nbins=30"),
    "bdt_U": ("Classification", "BDT", f"{TREES}:VarTransform=U"),
    "likelihood_range": ("Classification", "Likelihood", "MinNSmooth=1:MaxNSmooth=4:Nbins=15"),
    "likelihood_kde": ("Classification", "Likelihood", "PDFInterpol=KDE:Nbins=8"),
    "likelihood_kde_adaptive": (
        "Classification", "Likelihood", "PDFInterpol=KDE:KDEiter=Adaptive:KDEFineFactor=0.3:Nbins=8"
    ),
    "likelihood_kde_mirror": (
        "Classification", "Likelihood", "PDFInterpol=KDE:KDEiter=Adaptive:KDEborder=Mirror:Nbins=8"
    ),
    "likelihood_kde_renorm": (
        "Classification", "Likelihood", "PDFInterpol=KDE:KDEiter=Adaptive:KDEborder=Renorm:Nbins=8"
    ),
    "svm_multigauss": ("Classification", "SVM", "Kernel=MultiGauss:GammaList=0.2,0.5,1:Tol=0.1"),
    "svm_polynomial": ("Classification", "SVM", "Kernel=Polynomial:Order=2:Theta=1:VarTransform=N"),
    "svm_regression": ("Regression", "LD", "VarTransform=N"),  # See as_svm_regression.
    "bdt_multiclass": ("Multiclass", "BDT", f"{TREES}:BoostType=Grad"),
    "knn_trim": ("Classification", "KNN", "nkNN=7:Trim:!UseWeight:ScaleFrac=0.9"),
    "knn_regression": ("Regression", "KNN", "nkNN=5:ScaleFrac=0"),
    "category": ("Classification", "Category", ""),
    "folds": ("Classification", "CrossValidation", f"{TREES}:BoostType=Grad"),
    "folds_mean": ("Classification", "CrossValidation", TREES),
}  # fmt: skip
NAMES = ("x", "y", "z", "spare", "event")


def events(n, seed):
    rng = np.random.default_rng(seed)
    label = np.arange(n) % 3
    x, y = rng.normal(0.8 * (label == 0) - 0.5 * (label == 2), 1, (2, n))
    z = rng.uniform(0, 3, n) + (label == 0) + 0.1 * x
    columns = x, y + 0.5 * x, z, rng.random(n), rng.integers(0, 10**6, n)
    table = dict(zip(NAMES, columns, strict=True))
    table |= {"label": label, "target": 10 + x * z + y, "weight": rng.uniform(0.5, 1.5, n)}
    return {name: column.astype(np.float32) for name, column in table.items()}


def train(name, task, method, options, tree):
    loader = TMVA.DataLoader("data")
    for variable in NAMES[:3]:
        loader.AddVariable(variable)
    for spectator in NAMES[3:]:
        loader.AddSpectator(spectator)
    if task == "Regression":
        loader.AddTarget("target")
        loader.AddRegressionTree(tree)
        labels = ["Regression"]
    else:
        labels = {"Signal": "label==0", "Background": "label>0"}
        if task == "Multiclass":
            labels = {f"c{number}": f"label=={number}" for number in range(3)}
        for label, cut in labels.items():
            loader.AddTree(tree, label, 1.0, ROOT.TCut(cut))
    for label in labels:
        loader.SetWeightExpression("weight", label)
    loader.PrepareTrainingAndTestTree(ROOT.TCut(""), "SplitMode=Random:NormMode=NumEvents")
    settings = f"Silent:!DrawProgressBar:AnalysisType={task}"
    output = ROOT.TFile("output.root", "RECREATE")
    if method == "CrossValidation":
        rule = "SplitType=Deterministic:SplitExpr=int(fabs([event]))%int([NumFolds])"
        rule = rule if name == "folds" else f"{rule}:OutputEnsembling=Avg"
        folds = TMVA.CrossValidation("job", loader, output, f"{settings}:NumFolds=3:{rule}")
        ROOT.SetOwnership(loader, False)
        folds.BookMethod("BDT", name, options)
        folds.Evaluate()
        return
    factory = TMVA.Factory("job", output, f"{settings}")
    booked = factory.BookMethod(loader, method, name, options)
    for cut, variables, inner in REGIONS if method == "Category" else ():
        booked.AddMethod(ROOT.TCut(cut), variables, getattr(TMVA.Types, f"k{inner}"), inner, "")
    factory.TrainAllMethods()


def as_svm_regression(path):
    """ROOT 6.40 crashes in training one, but reads those of older releases. So make one up."""
    text, rng = path.read_text().replace('"LD::', '"SVM::'), np.random.default_rng(3)
    vector = '<SupportVector Rows="1" Columns="7">{} 1 {} {} {} {} {}</SupportVector>'
    vectors = [vector.format(n, *rng.random(2), *rng.uniform(-1, 1, 3)) for n in range(20)]
    ends = '<Maxima Var0="1" Var1="1" Var2="1"/><Minima Var0="-1" Var1="-1" Var2="-1"/>'
    stated = 'fBparm="0.3" fGamma="0.7" fGammaList="" fTheta="1" fOrder="3" NSupVec="20"'
    weights = f"<Weights {stated}>{''.join(vectors)}{ends}</Weights>"
    text = text.replace("<Options>", '<Options><Option name="Kernel" modified="Yes">RBF</Option>')
    path.write_text(re.sub("(?s)<Weights.*</Weights>", weights, text))


def responses(name, task, table):
    reader = TMVA.Reader("Silent")
    slots = {column: array("f", [0]) for column in NAMES}
    for column in NAMES:
        (reader.AddVariable if column in NAMES[:3] else reader.AddSpectator)(column, slots[column])
    reader.BookMVA(name, f"data/weights/job_{name}.weights.xml")
    for row in range(len(table["x"])):
        for column, slot in slots.items():
            slot[0] = table[column][row]
        if task == "Classification":
            yield [reader.EvaluateMVA(name)]
        else:
            yield list(getattr(reader, f"Evaluate{task}")(name))


def record(name, folder):
    task, method, options = MODELS[name]
    ROOT.RDF.FromNumpy(events(300, seed=1)).Snapshot("events", "events.root")
    with ROOT.TFile("events.root") as file:
        train(name, task, method, options, file["events"])
    if name == "svm_regression":
        as_svm_regression(Path(f"data/weights/job_{name}.weights.xml"))
    table = events(60, seed=2)
    table["x"][:2], table["z"][2:4] = (-9, 9), (-2, 8)
    table["y"][-1] = np.nan
    found = {column: table[column].tolist() for column in NAMES}
    (folder / "events.json").write_text(json.dumps(found))
    if task != "Classification" and method != "BDT":  # Their answer to NaN is not defined.
        table = {column: values[:-1] for column, values in table.items()}
    np.savetxt(folder / f"{name}.txt", list(responses(name, task, table)), "%.9g")
    for path in Path("data/weights").glob("*.xml"):
        if re.fullmatch(rf"job_{name}(_fold\d+)?\.weights\.xml", path.name):
            text = re.sub(r'("(?:Creator|Host|Dir)" value=)"[^"]*"', r'\1""', path.read_text())
            (folder / f"{path.name}.gz").write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    out = Path(sys.argv[1]).resolve()
    out.mkdir(exist_ok=True)
    TMVA.Tools.Instance()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for model in sys.argv[2:] or MODELS:
            try:
                record(model, out)
            except Exception as error:
                print(f"TMVA fails on {model}: {error}", flush=True)
