"""Turns an exported model into the parameters and the source code of standalone.py."""

import inspect
import json

from . import _native, standalone

# !a makes a string literal of the JSON, so no coordinate's name can become code.
_MODULE_FOOTER = """

_model = StandaloneModel(json.loads({parameters!a}))
coordinates, drift, diffusion = _model.coordinates, _model.drift, _model.diffusion
"""


def make_standalone_model(file: bytes) -> standalone.StandaloneModel:
    return standalone.StandaloneModel(_native.call("extract_parameters", file=file))


def generate_module(file: bytes) -> str:
    parameters = json.dumps(_native.call("extract_parameters", file=file))
    source = inspect.getsource(standalone).replace("from typing", "import json\nfrom typing", 1)
    return source + _MODULE_FOOTER.format(parameters=parameters)
