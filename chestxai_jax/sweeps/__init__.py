"""Many runs: a list of experiments, each across seeds and folds."""
