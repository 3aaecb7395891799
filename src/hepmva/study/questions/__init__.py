"""The analyst's questions, each a package with its `keys` of the study and its `answer`."""
