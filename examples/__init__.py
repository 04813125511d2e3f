"""Ways to use contextfilter in a pipeline. The tests in checks/ run each of them."""
