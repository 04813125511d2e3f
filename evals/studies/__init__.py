"""One-off fits and timings. `python -m evals` has a command for each."""
