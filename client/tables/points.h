// Reads a file as points in a model's coordinates.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/tables/format.h"
#include "client/tables/input.h"
#include "driftfield/types.h"

namespace driftfield::tables {

// Receives n x d points, in which a missing value is NaN, and the fraction of the file that is
// read. Calls come in order and one at a time, but from any thread.
using PointSink = std::function<void(RowsView points, double progress)>;

// A column of labels that a file of points may have.
struct PointLabels {
  std::string column;
  bool is_found = false;
  std::vector<std::string>
      labels;  // Of the points that the sink has, or none. Empty where missing.
};

// Finds `coordinates` by name or, where there is no header, by position. `columns`, if not empty,
// names the file's column for each. `advice` ends the message if they are not found. With
// `time_scale`, the last of them is a time, which may be a date, and is multiplied by that. Returns
// notices.
std::vector<std::string> ReadPoints(const Input& input, const std::vector<std::string>& coordinates,
                                    const PointSink& sink, const Format& format = {},
                                    const std::vector<std::string>& columns = {},
                                    const std::string& advice = {},
                                    std::optional<double> time_scale = {},
                                    PointLabels* labels = nullptr);

}  // namespace driftfield::tables
