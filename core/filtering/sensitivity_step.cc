#include "core/filtering/sensitivity_step.h"

#include "core/filtering/layout_dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/filtering/sensitivity_step.cc"
#include <hwy/foreach_target.h>
// Only after foreach_target.h.
#include "core/numerics/lane_matrix-inl.h"

HWY_BEFORE_NAMESPACE();
namespace driftfield::HWY_NAMESPACE {
namespace {

template <StateLayout kLayout>
struct SensitivityKernel {
  static void Run(const StateLayout& runtime_layout, const FilterRun& run,
                  std::span<const DriftColumn> columns, const SensitivityStep& step,
                  BatchArray& sensitivities) {
    const StateLayout layout = kLayout == kRuntimeLayout ? runtime_layout : kLayout;
    const Index n = layout.size();
    const double* transition = run.transitions[step.tick].data;
    const double* gains = run.gains[step.tick].data;
    const double* weights = step.weights.data;
    LaneLoop<kLayout.size()> loop(step.weights.lane_count, n);
    for (Index k = 0; k < std::ssize(columns); ++k) {
      const double* forcing = run.forcings[step.tick](0, columns[k].coordinate).data();
      const double* values = columns[k].values + step.first_value;
      double* sensitivity = sensitivities[k].data;
      const Index offset = k * step.output_stride;
      loop.Run([&](LaneWorkspace& lanes) DRIFTFIELD_INLINE_LAMBDA {
        const LaneMatrix previous = lanes.Load(sensitivity, n);
        const LaneMatrix next = lanes.Generate(n, 1, [&](Index i, Index) DRIFTFIELD_INLINE_LAMBDA {
          Vec sum = lanes.Read(forcing, i) * lanes.Read(values);
          for (Index j = 0; j < n; ++j)
            sum = hn::MulAdd(lanes.Read(transition, i + j * n), previous(j), sum);
          return sum;
        });
        for (Index j = 0; j < layout.coordinate_count; ++j) {
          if (step.outputs[j] == nullptr) continue;
          const Vec observed = next(layout.observed_begin() + j);
          lanes.Write(lanes.Read(weights, j) * observed, step.outputs[j] + offset);
          for (Index i = 0; i < n; ++i)
            next(i) = hn::NegMulAdd(lanes.Read(gains, i + j * n), observed, next(i));
        }
        lanes.Store(next, sensitivity);
      });
    }
  }
};

void AdvanceSensitivitiesImpl(const StateLayout& layout, const FilterRun& run,
                              std::span<const DriftColumn> columns, const SensitivityStep& step,
                              BatchArray& sensitivities) {
  RunLayoutKernel<SensitivityKernel, kHasVectors>(layout, layout, run, columns, step,
                                                  sensitivities);
}

}  // namespace
}  // namespace driftfield::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace driftfield {

HWY_EXPORT(AdvanceSensitivitiesImpl);

void AdvanceSensitivities(const StateLayout& layout, const FilterRun& run,
                          std::span<const DriftColumn> columns, const SensitivityStep& step,
                          BatchArray& sensitivities) {
  HWY_DYNAMIC_DISPATCH(AdvanceSensitivitiesImpl)(layout, run, columns, step, sensitivities);
}

}  // namespace driftfield
#endif
