"""Tools that examine any estimator: importance, learning curves, tuning, working points."""

from hepmva.lazy import lazy_names

_NAMES_IN = {
    "agreement": ("Agreement", "shape_agreement"),
    "boundaries": ("DecisionMap", "decision_boundary"),
    "closure": ("closure_test",),
    "curves": ("FoldCurve", "learning_curve", "validation_curve"),
    "dependence": ("Dependence", "partial_dependence"),
    "diagnosis": ("Diagnosis", "diagnose"),
    "drawing": ("pictures_of",),
    "flatness": ("sculpting",),
    "importance": ("Ranking", "ablation_importance", "permutation_importance"),
    "members": ("ensemble_boundary",),
    "paradigm": ("Paradigm", "paradigm_importance"),
    "score_bins": ("ScoreBins", "optimal_bins"),
    "shap": ("Shap", "shap_values"),
    "templates": ("Histogram", "Template", "TemplateSet"),
    "winnowing": ("Winnowing", "winnow"),
    "working_points": ("WorkingPoint", "optimal_cut", "working_point"),
}
_MODULE_OF = {name: f"{__name__}.{module}" for module, names in _NAMES_IN.items() for name in names}
__all__ = list(_MODULE_OF)
__getattr__ = lazy_names(__name__, _MODULE_OF)
