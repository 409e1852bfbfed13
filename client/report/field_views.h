// The fitted field on the lines and planes that the report draws. Each `states` argument is the
// result of GetReferenceStates. The results hold only statistics of those states.
#pragma once

#include <utility>
#include <vector>

#include "driftfield/client.h"

namespace driftfield::report {

// At most `rows` evenly spaced rows.
Rows SubsampleRows(const Rows& sample, Index rows);

// Widens [min, max] to multiples of a power of ten, by at most `fraction` of its length at each
// end, so that the extreme values of the data do not appear in the page.
std::pair<double, double> RoundOutward(double min, double max, double fraction);

// The field on a uniform grid over one or two coordinates; the first varies fastest.
struct FieldView {
  std::vector<Index> axes;
  Vector min;  // One value per axis, as in `max`.
  Vector max;
  Index grid_size = 0;  // Points along each axis.
  Rows drift;           // One column per axis, as in the next two, which may be empty.
  Rows standard_errors;
  Rows diffusion;
  std::vector<std::uint8_t> inside;
  // Counts of the description's sample in square bins of a plane, indexed by (first axis, second
  // axis). Empty for a line, or if the sample is withheld.
  Matrix histogram;
};

// One line or plane, or for more coordinates the planes of the most strongly coupled pairs.
std::vector<FieldView> ComputeFieldViews(const Client& client, const ModelInfo& model,
                                         const Rows& states);

// A state-dependent D_kk, binned along the coordinate that explains most of its variation.
struct DiffusionCurve {
  Index coordinate = 0;  // k.
  Index axis = 0;
  Matrix bins;  // Per non-empty bin: the mean position, and the min, mean and max of D_kk.
};

struct DiffusionView {
  std::vector<DiffusionCurve> curves;
  Matrix mean;  // Empty under a declared structure.
};

// Considers the first `coordinate_count` coordinates, for both k and the axis.
DiffusionView ComputeDiffusionView(const Client& client, const ModelInfo& model, const Rows& states,
                                   Index coordinate_count);

}  // namespace driftfield::report
