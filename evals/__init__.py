"""Benchmarks for contextfilter. Run `python -m evals --help` from the top of the repository."""
