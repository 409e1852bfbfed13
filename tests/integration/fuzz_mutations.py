"""Seeded mutations of the fuzzers' inputs."""

import copy
import math
from collections import defaultdict

import numpy as np

BOUNDARY_INTEGERS = [0, -1, 1, 2, 7, 1000, 2**31 - 1, -(2**31), 2**62, 2**63 - 1]
BOUNDARY_FLOATS = [0.0, -1.0, 5e-324, 1e-300, 1e-30, 1e-9, 1e9, 1e30, 1e300, -1e300]
BOUNDARY_FLOATS += [math.inf, -math.inf, math.nan]


def mutate_bytes(seed, generator):
    changed = bytearray(seed)
    for _ in range(generator.randint(1, 3)):
        changed[generator.randrange(len(changed))] = generator.randrange(256)
    return changed


def mutate_doubles(data, generator):
    """Replaces or scales one of the packed doubles, or all."""
    values = np.frombuffer(data, "<f8").copy()
    selection = generator.choice([generator.randrange(len(values)), slice(None)])
    with np.errstate(all="ignore"):
        values[selection] = generator.choice([1, values[selection]])
        values[selection] *= generator.choice(BOUNDARY_FLOATS)
    return values.tobytes()


def mutate_value(value, generator):
    """Returns a value of the same type."""
    match value:
        case bool():
            return not value
        case int():
            return generator.choice([*BOUNDARY_INTEGERS, value - 1, min(value + 1, 2**63 - 1)])
        case float():
            return generator.choice(BOUNDARY_FLOATS)
        case bytes() if value and len(value) % 8 == 0:
            return mutate_doubles(value, generator)
        case [int(rows), int(columns), bytes(data)] if rows > 0:  # A stored matrix.
            rows, columns = generator.choice(
                [(0, columns), (rows - 1, columns), (rows + 1, columns), (rows, columns + 1)]
            )
            return [rows, columns, (4 * data)[: 8 * rows * columns]]
        case str() | bytes() | list():
            return generator.choice([value[:0], value[:-1], value + value[-1:], value[::-1]])
        case dict() if value:
            removed_key = generator.choice(list(value))
            return {key: item for key, item in value.items() if key != removed_key}
    return value


def list_fields(node, path=()):
    """Yields (path without list indices, container, key) for each descendant of `node`."""
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            child_path = (*path, key if isinstance(node, dict) else None)
            yield child_path, node, key
            yield from list_fields(child, child_path)


def mutate_field(tree, generator):
    """Returns a copy of nested dicts and lists with one changed value. Each field of the schema is
    equally likely, however often it repeats."""
    tree = copy.deepcopy(tree)
    occurrences = defaultdict(list)
    for path, container, key in list_fields(tree):
        occurrences[path].append((container, key))
    container, key = generator.choice(generator.choice(list(occurrences.values())))
    container[key] = mutate_value(container[key], generator)
    return tree
