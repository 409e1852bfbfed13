"""The client's own encoding of large arrays must agree with protobuf's."""

import numpy as np
import pytest
from driftfield import _wire
from driftfield._bulk_fields import serialize_with_matrices


@pytest.mark.parametrize("row_count", [0, 1, 5, 16, 683, 100_000])
def test_appended_matrices_parse_as_those_of_protobuf(row_count):
    random = np.random.default_rng(row_count)
    states, times = random.normal(size=(3, row_count)).T, random.normal(size=(row_count, 1))
    request, expected = (_wire.make_request("FitModel", tracks={"lengths": [1, 2]}) for _ in "ab")
    _wire.write_matrix(expected.tracks.states, states)
    _wire.write_matrix(expected.tracks.times, times)
    serialized = serialize_with_matrices(request, {"tracks.states": states, "tracks.times": times})
    assert type(expected).FromString(serialized) == expected


@pytest.mark.parametrize("row_count", [1, 2730, 2731, 8192, 70_000])
def test_views_of_a_reply_have_its_values(row_count):
    random = np.random.default_rng(row_count)
    states, inside = random.normal(size=(row_count, 3)), random.random(row_count) < 0.5
    expected = _wire.parse_reply("SimulatePaths", b"")
    expected.paths.paths.extend([300, 301])
    expected.paths.inside = inside.tobytes()
    _wire.write_matrix(expected.paths.states, states)
    reply = _wire.parse_reply("SimulatePaths", expected.SerializeToString())
    assert reply.HasField("paths") and not reply.HasField("progress")
    assert reply.paths.HasField("states") and not reply.paths.HasField("times")
    assert list(reply.paths.paths) == [300, 301]
    np.testing.assert_array_equal(_wire.view_matrix(reply.paths.states), states)
    np.testing.assert_array_equal(_wire.view_flags(reply.paths.inside), inside)
