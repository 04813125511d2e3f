"""What several checks need to run the files away from this checkout."""

import os
import subprocess
import sys
from pathlib import Path

from test_contextfilter import VARIABLES

ROOT = Path(__file__).parents[1]
MODULES = ["contextfilter.py", "bm25.py", "jev_client.py"]
EXTRAS = "contextfilter_extras"
BARE = [sys.executable, "-S"]  # no site-packages


def run(folder, *command, status=0, **variables):
    """Run a command without the user's module path, keys and settings, and return its result."""
    env = {
        name: value
        for name, value in os.environ.items()
        if name.lower().endswith("_proxy") or not (name == "PYTHONPATH" or VARIABLES.match(name))
    }
    done = subprocess.run(command, cwd=folder, env=env | variables, capture_output=True, text=True)
    if status is not None and done.returncode != status:
        output = (done.stdout + done.stderr)[-3000:]
        raise AssertionError(f"{command} exited with {done.returncode}:\n{output}")
    return done
