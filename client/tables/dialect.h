// Finds how a text separates its cells and writes its numbers.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/tables/cells.h"

namespace driftfield::tables {

// A record from the top of a file.
struct SampleRow {
  std::int64_t line = 0;
  std::string_view text;  // Its first line.
  std::vector<std::string_view> cells;
  std::vector<CellKind> kinds;

  // The number of cells without the trailing empty ones.
  std::size_t trimmed_size() const;
};

// Colvars writes a vector as "( 1.5 , 2 , 3 )" between spaces. If the first row has one, returns
// the number of components of each of its fields. Otherwise empty.
std::vector<int> FindVectorSizes(std::string_view text);

// `text` ends in a line feed. A space stands for runs of spaces and tabs.
char FindDelimiter(std::string_view text);

// '.' or ','. Throws if the numbers are ambiguous, as 1,234 is.
char FindDecimalMark(std::span<const SampleRow> rows, const std::string& file);

}  // namespace driftfield::tables
