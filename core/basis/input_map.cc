#include "core/basis/input_map.h"

#include "core/numerics/columns.h"
#include "core/numerics/trigonometry.h"

namespace driftfield {

Index InputMap::feature_count() const {
  return FindFirstFeature(std::ssize(inputs)) + constant_features.size();
}

Index InputMap::FindFirstFeature(Index input) const {
  Index feature = 0;
  for (Index i = 0; i < input; ++i) feature += inputs[i].periodic ? 2 : 1;
  return feature;
}

void InputMap::Apply(MatrixView values, MatrixSpan out) const {
  Index feature = 0;
  for (Index i = 0; i < values.cols(); ++i) {
    const InputScale& input = inputs[i];
    ShiftAndScale(values.col(i).data(), input.origin, 1 / input.scale, out.col(feature).data(),
                  out.rows());
    if (input.periodic) {
      CosSinInPlace(out.col(feature).data(), out.col(feature + 1).data(), out.rows());
    }
    feature += input.periodic ? 2 : 1;
  }
  for (const double value : constant_features) out.col(feature++).setConstant(value);
}

}  // namespace driftfield
