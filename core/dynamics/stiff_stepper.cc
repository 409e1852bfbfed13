#include <Eigen/IterativeLinearSolvers>
#include <Eigen/LU>
#include <Eigen/SparseCore>
#include <array>
#include <cmath>

#include "core/dynamics/stepper.h"

namespace driftfield {
namespace {

// Solves (shift I - J) x = b, in coordinates scaled to order 1. Large systems never form a d x d
// matrix: they iterate, and if that fails, the shorter step that follows makes it easier.
class ShiftedSolver {
 public:
  explicit ShiftedSolver(Vector scales) : scales_(std::move(scales)) {
    iteration_.setTolerance(1e-10);
    iteration_.setMaxIterations(300);
  }

  void SetJacobian(const std::vector<FieldEvaluator::Derivative>& derivatives) {
    std::vector<Eigen::Triplet<double>> entries;
    Vector row_sums = Vector::Zero(scales_.size());
    for (const auto& [output, input, value] : derivatives) {
      entries.emplace_back(output, input, -value * scales_[input] / scales_[output]);
      row_sums[output] += std::abs(entries.back().value());
    }
    for (int i = 0; i < scales_.size(); ++i) entries.emplace_back(i, i, 0);
    negated_.resize(scales_.size(), scales_.size());
    negated_.setFromTriplets(entries.begin(), entries.end());
    rate_bound_ = row_sums.maxCoeff();
  }

  void SetShift(double shift) {
    shifted_ = negated_;
    shifted_.diagonal().array() += shift;
    shifted_ /= shift;
    shift_ = shift;
    if (IsSmall()) {
      factors_.compute(Matrix(shifted_));
    } else {
      iteration_.compute(shifted_);
    }
  }

  void Solve(Vector& in_out) {
    const Vector scaled = in_out.cwiseQuotient(scales_) / shift_;
    if (IsSmall()) {
      in_out = factors_.solve(scaled);
    } else {
      in_out = iteration_.solve(scaled);
      if (iteration_.info() != Eigen::Success) in_out.setConstant(std::nan(""));
    }
    in_out.array() *= scales_.array();
  }

  double rate_bound() const { return rate_bound_; }

 private:
  using Sparse = Eigen::SparseMatrix<double, Eigen::RowMajor>;

  bool IsSmall() const { return scales_.size() <= 100; }

  Vector scales_;
  Sparse negated_, shifted_;
  double shift_ = 1;
  double rate_bound_ = 0;
  Eigen::PartialPivLU<Matrix> factors_;
  Eigen::BiCGSTAB<Sparse> iteration_;
};

constexpr int kStages = 6;
using StageWeights = std::array<double, kStages - 1>;

constexpr double kGamma = 0.25;
// Of the earlier stages, in each stage's state and in its right-hand side.
constexpr std::array<StageWeights, kStages> kStateWeights{{
    {},
    {1.544},
    {0.9466785280815826, 0.2557011698983284},
    {3.314825187068521, 2.896124015972201, 0.9986419139977817},
    {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950},
    {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950, 1},
}};
constexpr std::array<StageWeights, kStages> kRightHandSideWeights{{
    {},
    {-5.6688},
    {-2.430093356833875, -0.2063599157091915},
    {-0.1073529058151375, -9.594562251023355, -20.47028614809616},
    {7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160},
    {8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136,
     -6.058818238834054},
}};
// Of the continuous solution's quadratic and cubic terms.
constexpr StageWeights kQuadraticWeights{10.12623508344586, -7.487995877610167, -34.80091861555747,
                                         -7.992771707568823, 1.025137723295662};
constexpr StageWeights kCubicWeights{-0.6762803392801253, 6.087714651680015, 16.43084320892478,
                                     24.76722511418386, -6.594389125716872};

class Rodas final : public Stepper {
 public:
  explicit Rodas(Ode& ode) : ode_(ode), solver_(ode.scales()) {}

  double TryStep(double step, bool state_changed) override {
    step_ = step;
    if (state_changed) solver_.SetJacobian(ode_.EvaluateJacobian(ode_.state));
    solver_.SetShift(1 / (kGamma * step));
    for (int i = 0; i < kStages; ++i) {
      ode_.proposal = ode_.state;
      for (int j = 0; j < i; ++j) ode_.proposal += kStateWeights[i][j] * stages_[j];
      if (i == 0) {
        stages_[i] = ode_.slope;
      } else {
        ode_.EvaluateSlope(ode_.proposal, stages_[i]);
      }
      for (int j = 0; j < i; ++j) stages_[i] += kRightHandSideWeights[i][j] / step * stages_[j];
      solver_.Solve(stages_[i]);
      if (!stages_[i].allFinite()) return std::nan("");
    }
    ode_.proposal += stages_.back();
    ode_.EvaluateSlope(ode_.proposal, ode_.proposal_slope, {&ode_.proposal_inside, 1});
    return ode_.ComputeErrorNorm(stages_.back());
  }

  int error_order() const override { return 4; }

  void Interpolate(double fraction, Vector& out) const override {
    const double s = fraction;
    out = ode_.state + s * (ode_.proposal - ode_.state);
    for (int j = 0; j + 1 < kStages; ++j) {
      out += s * (1 - s) * (kQuadraticWeights[j] + s * kCubicWeights[j]) * stages_[j];
    }
  }

  bool ShouldSwitchMethod() const override { return std::abs(step_) * solver_.rate_bound() < 1; }

 private:
  Ode& ode_;
  ShiftedSolver solver_;
  double step_ = 0;
  std::array<Vector, kStages> stages_;
};

}  // namespace

std::unique_ptr<Stepper> MakeStiffStepper(Ode& ode) { return std::make_unique<Rodas>(ode); }

}  // namespace driftfield
