#!python
"""Installed as `drift` and as `driftd`. Runs the program of that name in the package."""

import os
import signal
import sys
from importlib.util import find_spec

name = os.path.basename(os.path.realpath(__file__))
directory = os.path.dirname(find_spec("driftfield").origin)
os.environ["LD_ORIGIN_PATH"] = directory  # Locates the libraries where /proc is not mounted.
for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores them, which exec would keep.
    signal.signal(number, signal.SIG_DFL)
os.execv(os.path.join(directory, name), [name, *sys.argv[1:]])
