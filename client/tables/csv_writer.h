// Writes CSV that reads back to the same numbers, and whose texts stay text in a spreadsheet.
#pragma once

#include <cstdio>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "driftfield/types.h"

namespace driftfield::tables {

// Quoted if necessary, and prefixed with ' if a spreadsheet would evaluate it as a formula.
std::string FormatCsvText(std::string_view text);

// The fewest digits that give the same double.
std::string FormatCsvNumber(double value);

class CsvWriter {
 public:
  // The header is written with the first rows, so a request that fails at once prints nothing.
  CsvWriter(std::FILE* file, const std::vector<std::string>& header);

  // Formats on all cores.
  void Write(RowsView rows);

  // One row of cells from FormatCsvText and FormatCsvNumber.
  void Write(std::span<const std::string> cells);

  // Throws Error if not everything could be written.
  void Finish();

 private:
  void Flush();
  void WriteBytes(std::string_view bytes);

  std::FILE* file_;
  std::string header_;
  Rows buffer_;  // Batches small writes, to amortize the cost of the threads.
  Index buffered_rows_ = 0;
};

}  // namespace driftfield::tables
