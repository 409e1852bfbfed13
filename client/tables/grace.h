// Grace's .xvg files, as GROMACS writes them, may hold several data sets with a line of "&" after
// each.
#pragma once

#include <optional>
#include <string>

#include "client/tables/input.h"

namespace driftfield::tables {

// If `input` has several sets with the same first column, a UTF-8 text with all its comments, and
// then the sets side by side. Otherwise nullopt.
std::optional<Input> JoinGraceDataSets(const Input& input, const std::string& encoding);

}  // namespace driftfield::tables
