// Finds the closest name to a misspelled one.
#pragma once

#include <algorithm>
#include <cctype>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace driftfield {

// The number of insertions, deletions, substitutions and adjacent transpositions that turn `a` into
// `b`, ignoring case.
inline std::size_t ComputeEditDistance(std::string_view a, std::string_view b) {
  const auto is_same = [&](std::size_t i, std::size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) ==
           std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector<std::size_t> second_previous_row(b.size() + 1), previous_row(b.size() + 1),
      row(b.size() + 1);
  for (std::size_t i = 0; i <= a.size(); ++i) {
    second_previous_row.swap(previous_row);
    previous_row.swap(row);
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        row[j] = i + j;
        continue;
      }
      row[j] = std::min(
          {previous_row[j] + 1, row[j - 1] + 1, previous_row[j - 1] + (is_same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && is_same(i, j - 1) && is_same(i - 1, j)) {
        row[j] = std::min(row[j], second_previous_row[j - 2] + 1);
      }
    }
  }
  return row.back();
}

// Nothing if every name's edit distance from `typed` exceeds half the longer length.
inline std::optional<std::string> FindClosestName(std::string_view typed,
                                                  std::span<const std::string> names) {
  std::optional<std::string> closest;
  std::size_t min_distance = SIZE_MAX;
  for (const std::string& name : names) {
    const std::size_t distance = ComputeEditDistance(typed, name);
    if (distance < min_distance && 2 * distance <= std::max(typed.size(), name.size())) {
      min_distance = distance;
      closest = name;
    }
  }
  return closest;
}

}  // namespace driftfield
