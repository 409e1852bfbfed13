// Finds where a text's data begin, and what its columns hold.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "client/tables/records.h"
#include "client/tables/table.h"

namespace driftfield::tables {

struct Layout {
  Dialect dialect;
  std::size_t data_offset = 0;
  std::int64_t data_line = 1;
  // The lines above the data, which joined files and restarted runs repeat. The header is last.
  std::vector<std::string> preamble;
};

// `sample` is the top of the file, in whole lines. Fills in `table`.
Layout FindLayout(std::string_view sample, const Format& format, const LayoutHints& hints,
                  Table& table);

}  // namespace driftfield::tables
