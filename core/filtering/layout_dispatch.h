// Chooses among the versions of a kernel that are compiled for constant state layouts. A constant
// layout makes a small state's kernels about 3 times as fast, and lengthens the build.
#pragma once

#include "core/filtering/state_space_model.h"

namespace driftfield {

// It has no coordinates, and stands for a layout that is known only at run time.
constexpr StateLayout kRuntimeLayout{};

template <template <StateLayout> class Kernel, StateLayout kLayout, StateLayout... kOtherLayouts,
          class... Arguments>
void RunFirstMatchingKernel(const StateLayout& layout, Arguments&... arguments) {
  if constexpr (sizeof...(kOtherLayouts) > 0) {
    if (layout != kLayout)
      return RunFirstMatchingKernel<Kernel, kOtherLayouts...>(layout, arguments...);
  }
  Kernel<kLayout>::Run(arguments...);
}

// Calls Kernel<L>::Run(arguments...), where L is `layout` or kRuntimeLayout.
template <template <StateLayout> class Kernel, bool kHasVectors, class... Arguments>
void RunLayoutKernel(const StateLayout& layout, Arguments&... arguments) {
  if constexpr (kHasVectors) {
    RunFirstMatchingKernel<Kernel, StateLayout{1}, StateLayout{2}, StateLayout{3},
                           StateLayout{1, 2}, StateLayout{2, 2}, StateLayout{1, 1, true},
                           StateLayout{1, 1, false, true}, kRuntimeLayout>(layout, arguments...);
  } else {
    Kernel<kRuntimeLayout>::Run(arguments...);
  }
}

}  // namespace driftfield
