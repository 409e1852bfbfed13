#pragma once

#include <map>
#include <string>

#include "client/tables/table.h"

namespace driftfield::tables {

// Looks columns up by name, alias or 1-based index.
class ColumnFinder {
 public:
  explicit ColumnFinder(const Table& table);

  // Throws unless exactly one column matches `name`. With `allow_index`, "2" and "x2" are the
  // second column unless one has that name.
  int Find(const std::string& name, bool allow_index = true) const;

 private:
  const Table& table_;
  // From the strictest way to match a name to the loosest.
  std::multimap<std::string, int> indexes_[4];
};

}  // namespace driftfield::tables
