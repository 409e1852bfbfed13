"""Each directory of the core includes only the layers that core/CMakeLists.txt gives it."""

import re

from harness import ROOT

CORE = ROOT / "core"


def read_allowed_layers():
    allowed = {}
    for line in re.findall(r"(?m)^driftfield_layer\((.*)\)", (CORE / "CMakeLists.txt").read_text()):
        name, *dependencies = line.split()
        allowed[name] = {name}.union(*(allowed[dependency] for dependency in dependencies))
    return allowed


def test_includes_follow_the_layers():
    allowed = read_allowed_layers()
    assert {path.name for path in CORE.iterdir() if path.is_dir()} == {"include", *allowed}
    for layer, allowed_layers in allowed.items():
        for path in [*(CORE / layer).rglob("*.h"), *(CORE / layer).rglob("*.cc")]:
            included = set(re.findall(r'#include "core/(\w+)/', path.read_text()))
            assert included <= allowed_layers, path
