// Options that override the detected file format.
#pragma once

#include <string>
#include <vector>

#include "client/tables/cells.h"

namespace driftfield::tables {

struct Format {
  std::string encoding;  // Empty: UTF-8, or what a byte-order mark says.
  char delimiter = 0;    // 0: found from the file.
  char decimal = 0;      // 0: found from the file.
  DateOrder date_order = DateOrder::kUnknown;
  int skip_lines = 0;
  std::vector<std::string> missing;  // Further texts or numbers that stand for a missing value.
};

}  // namespace driftfield::tables
