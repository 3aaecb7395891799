"""The options that each of TMVA's method types accepts."""

from hepmva.methods.tmva.options import PERCENT, Kind, kinds


def _for_densities(*suffixes: str) -> dict[str, Kind]:
    table = kinds(
        flags="CheckHist",
        counts="NSmooth MinNSmooth MaxNSmooth NAvEvtPerBin Nbins",
        numbers="KDEFineFactor",
        PDFInterpol="Spline0 Spline1 Spline2 Spline3 Spline5 KDE",
        KDEtype="Gauss",
        KDEiter="Nonadaptive Adaptive",
        KDEborder="None Renorm Mirror",
    )
    return {name + suffix: kind for suffix in suffixes for name, kind in table.items()}


COMMON = kinds(
    flags="V H CreateMVAPdfs IgnoreNegWeightsInTraining Boost_DetailedMonitoring "
    "Boost_MonitorMethod",
    counts="Boost_Num Boost_RandomSeed",
    numbers="Boost_AdaBoostBeta Boost_BaggedSampleFraction",
    texts="VarTransform",
    VerbosityLevel="Default Debug Verbose Info Warning Error Fatal",
    Boost_Type="AdaBoost RealAdaBoost Bagging",
    Boost_Transform="step linear log gauss",
) | _for_densities("MVAPdf", "MVAPdfSig", "MVAPdfBkg")

_BDT = kinds(
    flags="UseBaggedBoost UseBaggedGrad UseRandomisedTrees UsePoissonNvars UseYesNoLeaf "
    "DoBoostMonitor UseFisherCuts UseExclusiveVars DoPreselection SkipNormalization",
    counts="NTrees MaxDepth nCuts UseNvars nEventsMin UseNTrainEvents NNodesMax",
    numbers="Shrinkage AdaBoostBeta BaggedSampleFraction GradBaggingFraction NodePurityLimit "
    "HuberQuantile MinLinCorrForFisher SigToBkgFraction PruneStrength PruningValFraction Css "
    "Cts_sb Ctb_ss Cbb",
    BoostType="AdaBoost RealAdaBoost Bagging AdaBoostR2 Grad",
    AdaBoostR2Loss="Linear Quadratic Exponential",
    NegWeightTreatment="InverseBoostNegWeights IgnoreNegWeightsInTraining NoNegWeightsInTraining "
    "PairNegWeightsGlobal Pray",
    SeparationType="GiniIndex GiniIndexWithLaplace CrossEntropy MisClassificationError "
    "SDivSqrtSPlusB RegressionVariance",
    RegressionLossFunctionBDTG="Huber AbsoluteDeviation LeastSquares",
    PruneMethod="NoPruning ExpectedError CostComplexity",
) | {"MinNodeSize": PERCENT}

_MLP = kinds(
    flags="EpochMonitoring SamplingTraining SamplingTesting UseRegulator CalculateErrors",
    counts="NCycles RandomSeed TestRate ResetStep BatchSize ConvergenceTests UpdateLimit",
    numbers="LearningRate DecayRate Sampling SamplingEpoch SamplingImportance Tau "
    "ConvergenceImprove WeightRange",
    texts="HiddenLayers",
    NeuronType="sigmoid tanh ReLU linear radial",
    EstimatorType="MSE CE",
    NeuronInputType="sum sqsum abssum",
    TrainingMethod="BP GA BFGS",
    BPMode="sequential batch",
)

_DL = kinds(
    counts="RandomSeed",
    texts="Layout InputLayout BatchLayout TrainingStrategy ValidationSize",
    ErrorStrategy="CROSSENTROPY SUMOFSQUARES MUTUALEXCLUSIVE",
    WeightInitialization="XAVIER XAVIERUNIFORM GAUSS UNIFORM IDENTITY ZERO",
    Architecture="STANDARD CPU GPU OPENCL CUDNN",
)

TRAINING_STRATEGY = kinds(
    flags="Multithreading",
    counts="BatchSize MaxEpochs ConvergenceSteps TestRepetitions Repetitions DropRepetitions",
    numbers="LearningRate Momentum WeightDecay ADAM_beta1 ADAM_beta2 ADAM_eps",
    texts="DropConfig",
    Regularization="None L1 L2",
    Optimizer="ADAM SGD ADAGRAD RMSPROP ADADELTA",
)

_CUTS = kinds(
    flags="Trim UseDefaultScale UseDefaultTemp",
    counts="SampleSize Seed PopSize Steps Cycles SC_steps SC_rate SaveBestGen SaveBestCycle "
    "MaxCalls",
    numbers="CutRangeMin CutRangeMax Sigma SC_factor ConvCrit InitialTemp MinTemp Eps TempScale "
    "AdaptiveSpeed TempAdaptiveStep",
    FitMethod="GA SA MC MCEvents MINUIT EventScan",
    EffMethod="EffSel EffPDF",
    VarProp="NotEnforced FMax FMin FSmart",
    KernelTemp="IncAdaptive DecAdaptive Sqrt Log Sin Homo Geo",
)

TYPES: dict[str, dict[str, Kind]] = {
    "BDT": _BDT,
    "MLP": _MLP,
    "CFMlpANN": kinds(counts="NCycles", texts="HiddenLayers"),
    "TMlpANN": kinds(
        counts="NCycles",
        numbers="ValidationFraction",
        texts="HiddenLayers",
        LearningMethod="Stochastic Batch SteepestDescent RibierePolak FletcherReeves BFGS",
    ),
    "DL": _DL,
    "DNN": _DL,
    "Fisher": kinds(Method="Fisher Mahalanobis"),
    "LD": {},
    "HMatrix": {},
    "Likelihood": kinds(flags="TransformOutput") | _for_densities("", "Sig", "Bkg"),
    "KNN": kinds(
        flags="Trim UseKernel UseWeight UseLDA",
        counts="nkNN BalanceDepth",
        numbers="ScaleFrac SigmaFact",
        Kernel="Gaus Poln",
    ),
    "PDERS": kinds(
        flags="NormTree",
        counts="MaxVIterations",
        numbers="DeltaFrac NEventsMin NEventsMax InitialScale GaussSigma",
        VolumeRangeMode="Unscaled MinMax RMS Adaptive kNN",
        KernelEstimator="Box Sphere Teepee Gauss Sinc3 Sinc5 Sinc7 Sinc9 Sinc11 Lanczos2 Lanczos3 "
        "Lanczos5 Lanczos8 Trim",
    ),
    "SVM": kinds(
        counts="Order MaxIter",
        numbers="Gamma Theta C Tol",
        texts="GammaList Tune KernelList Loss",
        Kernel="RBF Polynomial Linear",
    ),
    "Cuts": _CUTS,
    "RuleFit": kinds(
        counts="GDNSteps NTrees nCuts RFNrules RFNendnodes",
        numbers="GDTau GDTauPrec GDStep GDErrScale LinQuantile GDPathEveFrac GDValidEveFrac "
        "fEventsMin fEventsMax RuleMinDist MinImp",
        texts="RFWorkDir",
        ForestType="AdaBoost Random",
        Model="ModRule ModRuleLinear ModLinear",
        RuleFitModule="RFTMVA RFFriedman",
    ),
}

# What to use in place of the types that have no counterpart.
WITHOUT_COUNTERPART = {
    "PDEFoam": 'method = "tree" or "kde"',
    "FDA": 'method = "linear", with the formula\'s terms as its basis',
    "Category": "a method with categories, each of which can have a TMVA type",
    "PyKeras": 'method = "mlp"',
    "PyTorch": 'method = "mlp"',
}
