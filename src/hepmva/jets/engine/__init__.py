"""Sequential recombination in compiled code. `sequence` runs it over `tiles` and a `queue`."""
