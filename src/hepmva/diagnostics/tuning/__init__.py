"""The search for a method's best options, by cross-validation inside its training sample."""
