"""Models that are lists of readable rules: RuleFit and predictive clustering rules."""
