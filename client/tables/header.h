// Column names, units and periods, from the lines above the data.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/tables/dialect.h"
#include "client/tables/table.h"

namespace driftfield::tables {

// One text for each column.
using HeaderRow = std::vector<std::string>;

struct Preamble {
  std::vector<std::string_view> comments;
  std::span<const SampleRow> rows;  // Titles, names and units.
  char delimiter = ',';
};

// The rows and comments that could name `width` columns. With `row_names`, the first column may go
// without a name, as R writes it.
std::vector<HeaderRow> FindHeaderRows(const Preamble& preamble, std::size_t width, bool row_names);

// The comment that `rows` were read from, if there is one.
std::optional<std::string_view> FindHeaderComment(const Preamble& preamble,
                                                  const std::vector<HeaderRow>& rows);

// "pos_1", "pos_2" and "pos_3" for a field "pos" of size 3.
HeaderRow ExpandVectorNames(const HeaderRow& names, const std::vector<int>& sizes);

// Names the columns after the best of `rows` or, if none names each column uniquely, after all of
// them joined; the others give aliases and units.
void NameColumns(std::vector<HeaderRow> rows, const std::vector<std::string>& requested,
                 std::vector<Column>& columns);

// Reads PLUMED's periods, and a stated time step.
void ReadDeclarations(const Preamble& preamble, Table& table);

// "x" from "x (mm)" or "x [mm]".
std::string_view StripUnit(std::string_view name);

}  // namespace driftfield::tables
