"""The quick part of mutation testing. The whole run is too long for CI."""

import subprocess
import sys
import unittest

from checks import mutation


class Mutation(unittest.TestCase):
    def test_each_explained_survivor_is_a_mutant_of_the_present_code(self):
        names = {m.name for module in mutation.MODULES for m in mutation.mutants(module)}
        self.assertEqual(mutation.explained() - names, set())

    def test_only_explained_mutants_of_the_keyword_threshold_survive(self):
        command = [sys.executable, "-m", "checks.mutation", "bm25.above_threshold"]
        run = subprocess.run(command, cwd=mutation.ROOT, capture_output=True, text=True)
        self.assertEqual(run.returncode, 0, run.stdout + run.stderr)
        self.assertRegex(run.stdout, r"^bm25: \d\d mutants, \d survived\n$")
