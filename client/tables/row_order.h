// Puts one table's rows in time order, and says what to do where a time is ambiguous.
#pragma once

#include <string>

#include "client/tables/columns.h"
#include "client/tables/order.h"
#include "client/tables/rounding.h"
#include "client/tables/row_source.h"

namespace driftfield::tables {

class RowOrder {
 public:
  // The arguments must outlive it.
  RowOrder(Table& table, const Roles& roles, const TrackOptions& options, RowSource& source)
      : table_(table), roles_(roles), options_(options), source_(source) {}

  // The source's rows, in which no track's time decreases. Reads them several times, and adds a
  // notice for each change.
  BlockSource Arrange();

  // Throws if the first rows alternate between tracks that an unused column labels. Their times
  // need not repeat, so nothing else would show it.
  void CheckForInterleavedLabels() const;

  // Whether Arrange would find that the times of these first rows are rounded.
  bool HasRoundedTimes(Block& block) const;

  // Under a fixed step, a larger step of the time column is a gap. 0 if it is not known.
  double GetMaxStep() const;

  // Under a fixed step, coarse timestamps may repeat while the rows are in order.
  bool AllowsDuplicates() const;

  // The cause of duplicate or decreasing times, and only those options that suit it.
  std::string FormatAdvice() const;

 private:
  std::optional<TimeGrid> DetectRounding(const BlockSource& rows) const;
  std::optional<BlockSource> LinkBranches(const BlockSource& sorted_rows);
  bool HasLineages() const;
  bool MayBeLabel(int index) const;
  int FindSeparatingColumn() const;

  Table& table_;
  const Roles& roles_;
  const TrackOptions& options_;
  RowSource& source_;

  // What Arrange found.
  TimeOrderCounts file_counts_;  // Before sorting.
  bool was_sorted_ = false;
  bool has_many_duplicates_ = false;
  DuplicateCause cause_ = DuplicateCause::kUnknown;
  double max_rounded_step_ = 0;
};

}  // namespace driftfield::tables
