// Single steps for dx/dt = V(x), with an error estimate and a continuous solution.
#pragma once

#include <cstdint>
#include <memory>

#include "core/model/covariates.h"
#include "core/model/field_evaluator.h"

namespace driftfield {

// The problem that the steppers share. If the covariates vary, the elapsed time is a further, last
// entry of the state, which makes the problem autonomous.
class Ode {
 public:
  // An `absolute_tolerance` of 0 stands for the relative one times each coordinate's scale.
  Ode(const ModelData& model, const CovariatePath& covariates, double relative_tolerance,
      double absolute_tolerance);

  // The state at the start, from its d coordinates.
  Vector MakeInitialState(const Vector& start) const;

  // The positive scale of each entry of the state.
  const Vector& scales() const { return scales_; }

  std::vector<FieldEvaluator::Derivative> EvaluateJacobian(const Vector& state);
  std::uint8_t ClassifyInside(const Vector& state);

  void EvaluateSlope(const Vector& state, Vector& slope, std::span<std::uint8_t> inside = {});

  // The RMS of `change` in units of the tolerance at `state`.
  double ComputeErrorNorm(const Vector& change) const;

  // Moves to `proposal`.
  void AcceptProposal();

  Vector state, slope;
  Vector proposal, proposal_slope;  // Set by each step.
  std::uint8_t proposal_inside = 1;
  std::int64_t evaluations = 0;

 private:
  // Sets the evaluator's covariates, and returns the coordinates as one row.
  Eigen::Map<const Matrix> LoadState(const Vector& state);

  FieldEvaluator evaluator_;
  const CovariatePath& covariates_;
  Vector scales_;
  double relative_tolerance_;
  Vector absolute_tolerance_;
};

class Stepper {
 public:
  virtual ~Stepper() = default;

  // Sets the proposal, and returns its error norm, which is NaN if the step failed. `state_changed`
  // is whether the state differs from that of the last attempt.
  virtual double TryStep(double step, bool state_changed) = 0;

  // The local error is proportional to the step to this power.
  virtual int error_order() const = 0;

  // The following refer to the last attempt, before it is accepted.

  virtual void Interpolate(double fraction, Vector& out) const = 0;

  // Whether the other method, explicit or stiff, would be more efficient.
  virtual bool ShouldSwitchMethod() const = 0;
};

// Dormand and Prince's explicit method of order 5.
std::unique_ptr<Stepper> MakeExplicitStepper(Ode& ode);

// Hairer and Wanner's RODAS, a linearly implicit method of order 4, for stiff fields.
std::unique_ptr<Stepper> MakeStiffStepper(Ode& ode);

}  // namespace driftfield
