// Reports the progress of work that has several parts.
#pragma once

#include <tbb/parallel_for.h>

#include <atomic>
#include <functional>
#include <string_view>

#include "driftfield/types.h"

namespace driftfield {

// The callback of part `index` of `count` equal parts. It is never empty, and `progress` must
// outlive it.
inline Progress MakePartProgress(const Progress& progress, Index index, Index count) {
  return [&progress, index, count](std::string_view stage, double fraction) {
    if (progress)
      progress(stage, (static_cast<double>(index) + fraction) / static_cast<double>(count));
  };
}

// Calls `work` for each index in parallel, and reports the progress of `stage`.
inline void ForEachIndex(Index count, std::string_view stage, const Progress& progress,
                         const std::function<void(Index)>& work) {
  std::atomic<Index> started_count = 0;
  tbb::parallel_for(Index{0}, count, [&](Index index) {
    if (progress)
      progress(stage, static_cast<double>(started_count++) / static_cast<double>(count));
    work(index);
  });
}

}  // namespace driftfield
