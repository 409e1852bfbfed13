// Validation of a System, and the grouping of its coordinates into units.
#pragma once

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "driftfield/options.h"

namespace driftfield {

// The maximum number of inputs of one unit, and so of coordinates without a declared structure.
constexpr int kMaxInputs = 40;

// Protocol Buffers strings must be UTF-8.
bool IsUtf8(std::string_view text);

// Throws Error, naming the coordinate, unless the names, periods and structure are valid.
void CheckSystem(const System& system);

// The coordinates of each unit of a valid structure.
std::vector<std::vector<int>> GroupCoordinatesByUnit(const Structure& structure);

// The coordinate of each error column.
std::vector<Index> ListCoordinatesWithErrors(const System& system);

// The row and column of the first error bar that is negative or NaN beside a present value. The
// last columns of `rows` are the error bars of `error_coordinates`.
std::optional<std::pair<Index, Index>> FindInvalidErrorBar(
    const RowsView& rows, const std::vector<Index>& error_coordinates);

}  // namespace driftfield
