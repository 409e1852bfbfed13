// The targets of Algorithm 2: the derivative at the first of four consecutive rows.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/data/dataset.h"
#include "core/estimation/paper/state.h"
#include "core/model/unit.h"

namespace driftfield::paper {

Samples StackSamples(const std::vector<Samples>& parts);

enum class Targets {
  kSlopes,  // One column for each output: the stencil's derivative.
  kRates,   // Three columns for each output: each increment divided by its time step.
};

// All windows of one unit, in pieces. Their `features` hold the inputs in the user's units.
class Windows {
 public:
  // `first_fold` varies the folds from one append to the next.
  Windows(const Dataset& dataset, const std::vector<Site>& sites, std::size_t unit,
          double max_time_step, std::int64_t first_fold);

  // An upper bound on the number of windows.
  double GetMaxWindowCount() const;

  Index piece_count() const;

  // About `fraction` of a piece's windows, in short runs. Thread-safe.
  Samples Read(Index piece, double fraction, Targets targets = Targets::kSlopes) const;

 private:
  Samples ReadChunk(Index index, double fraction, Targets targets) const;
  Samples ReadSnapshots(Index first, double fraction, Targets targets) const;

  const Dataset& dataset_;
  const std::vector<Site>& sites_;
  const UnitSnapshots* snapshots_ = nullptr;
  double max_time_step_;
  std::int64_t first_fold_;
  Index fold_rows_;
  Index chunk_rows_ = 0;
};

// Calls `work(piece)` on all threads, and runs what it returns on one at a time, in order.
void ForEachInOrder(Index piece_count, const std::function<std::function<void()>(Index)>& work);

}  // namespace driftfield::paper
