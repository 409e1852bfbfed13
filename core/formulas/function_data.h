// What the data say about one function, as a least-squares problem.
#pragma once

#include "core/regression/given_equations.h"

namespace driftfield {

// A function with the values f at the points has the chi-square |Whiten(f) - target()|^2.
class FunctionData {
 public:
  // With `equations`, those hold the information. The samples' targets are then an estimate without
  // noise, and the equations' moments are those of the residual from it. A function counts by its
  // projection on the equations' terms, and the rest of it by the samples' weights alone.
  FunctionData(const InputMap& input_map, const BinnedSamples& samples,
               const GivenEquations* equations = nullptr);

  const InputMap& input_map() const { return input_map_; }
  const Matrix& features() const { return features_; }
  const Matrix& inputs() const { return inputs_; }  // The points, in the user's units.
  const Vector& target() const { return target_; }

  Matrix Whiten(MatrixView values) const;

 private:
  void UseEquations(const GivenEquations& equations);

  InputMap input_map_;
  Matrix features_;
  Matrix inputs_;
  Vector root_weights_;
  Vector target_;
  // With g = root_weights f, Whiten gives g + basis correction basis' g.
  Matrix basis_;
  Matrix correction_;
};

}  // namespace driftfield
