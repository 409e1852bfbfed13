// Python's keywords as options of the readers. They are the command's flags in snake case.
#pragma once

#include <string>
#include <string_view>

#include "client/python/native/bridge.h"
#include "client/tables/track_options.h"

namespace driftfield::python {

tables::TrackOptions ParseTrackOptions(const Json& keywords);

// A tables::OptionFormatter: track='cell', keep_order=True, missing=-999.
std::string FormatKeyword(std::string_view name, std::string_view value);

}  // namespace driftfield::python
