# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""The examples in the package's docstrings."""

import doctest
import importlib
import pkgutil


def load_tests(loader, tests, pattern):
    package = importlib.import_module("..", __spec__.parent)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.startswith(__spec__.parent):
            tests.addTests(doctest.DocTestSuite(module.name))
    return tests
