// Finds the columns that give the time, and sets the roles that depend on them.
#pragma once

#include <functional>
#include <vector>

#include "client/tables/columns.h"

namespace driftfield::tables {

// The column, not yet `used`, with the highest positive score, or -1. A tie goes to the earlier.
int FindBestColumn(const std::vector<bool>& used, const std::function<int(int)>& compute_score);

// The best column to order the rows by, or -1. Without a time, an increasing row counter shows gaps
// and restarts, unless the rows belong to several tracks.
int FindTimeColumn(const Table& table, const std::vector<bool>& used, bool has_tracks,
                   bool backward);

// Makes `indexes`, and any finer fields that complete them, the time. Sets all that depends on it.
void AssignTime(Table& table, const std::vector<int>& indexes, std::vector<bool>& used,
                Roles& roles);

}  // namespace driftfield::tables
