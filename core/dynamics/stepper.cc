#include "core/dynamics/stepper.h"

#include <algorithm>
#include <cmath>

namespace driftfield {
namespace {

// Beyond this step times rate, stability and not accuracy limits an explicit method.
constexpr double kStiffnessThreshold = 1.5;

class DormandPrince final : public Stepper {
 public:
  explicit DormandPrince(Ode& ode) : ode_(ode) {}

  double TryStep(double step, bool /*state_changed*/) override {
    const double h = step_ = step;
    const Vector& x = ode_.state;
    const Vector& k1 = ode_.slope;
    const Vector& k7 = ode_.proposal_slope;
    stage_ = x + h / 5 * k1;
    ode_.EvaluateSlope(stage_, k2_);
    stage_ = x + h * (3. / 40 * k1 + 9. / 40 * k2_);
    ode_.EvaluateSlope(stage_, k3_);
    stage_ = x + h * (44. / 45 * k1 - 56. / 15 * k2_ + 32. / 9 * k3_);
    ode_.EvaluateSlope(stage_, k4_);
    stage_ =
        x + h * (19372. / 6561 * k1 - 25360. / 2187 * k2_ + 64448. / 6561 * k3_ - 212. / 729 * k4_);
    ode_.EvaluateSlope(stage_, k5_);
    stage_ = x + h * (9017. / 3168 * k1 - 355. / 33 * k2_ + 46732. / 5247 * k3_ + 49. / 176 * k4_ -
                      5103. / 18656 * k5_);
    ode_.EvaluateSlope(stage_, k6_);
    ode_.proposal = x + h * (35. / 384 * k1 + 500. / 1113 * k3_ + 125. / 192 * k4_ -
                             2187. / 6784 * k5_ + 11. / 84 * k6_);
    ode_.EvaluateSlope(ode_.proposal, ode_.proposal_slope, {&ode_.proposal_inside, 1});

    // The last two stages are at the same time, so their differences estimate the fastest rate.
    stage_ -= ode_.proposal;
    k2_ = h * (k7 - k6_);
    is_stiff_ = ode_.ComputeErrorNorm(k2_) > kStiffnessThreshold * ode_.ComputeErrorNorm(stage_);

    stage_ = h * (71. / 57600 * k1 - 71. / 16695 * k3_ + 71. / 1920 * k4_ - 17253. / 339200 * k5_ +
                  22. / 525 * k6_ - 1. / 40 * k7);
    return ode_.ComputeErrorNorm(stage_);
  }

  int error_order() const override { return 5; }

  // The cubic through both ends and their slopes, and a quartic term that makes it order 4.
  void Interpolate(double fraction, Vector& out) const override {
    const Vector& k1 = ode_.slope;
    const Vector& k7 = ode_.proposal_slope;
    const double s = fraction;
    const double r = 1 - s;
    out = -12715105075. / 11282082432 * k1 + 87487479700. / 32700410799 * k3_ -
          10690763975. / 1880347072 * k4_ + 701980252875. / 199316789632 * k5_ -
          1453857185. / 822651844 * k6_ + 69997945. / 29380423 * k7;
    out = ode_.state + s * s * (3 - 2 * s) * (ode_.proposal - ode_.state) +
          step_ * s * r * (r * k1 - s * k7 + s * r * out);
  }

  bool ShouldSwitchMethod() const override { return is_stiff_; }

 private:
  Ode& ode_;
  double step_ = 0;
  bool is_stiff_ = false;
  Vector stage_, k2_, k3_, k4_, k5_, k6_;
};

}  // namespace

Ode::Ode(const ModelData& model, const CovariatePath& covariates, double relative_tolerance,
         double absolute_tolerance)
    : evaluator_(model),
      covariates_(covariates),
      scales_(evaluator_.GetScales()),
      relative_tolerance_(relative_tolerance) {
  evaluator_.SetCovariates(covariates.Evaluate(0));
  if (!covariates.is_constant()) {
    scales_.conservativeResize(scales_.size() + 1);
    scales_.tail(1)[0] =
        std::clamp(model.description.typical_step, 1e-100, covariates.max_step() + 1e-100);
  }
  absolute_tolerance_ = relative_tolerance * scales_;
  if (absolute_tolerance > 0)
    absolute_tolerance_.head(evaluator_.dimension()).setConstant(absolute_tolerance);
}

Vector Ode::MakeInitialState(const Vector& start) const {
  Vector initial_state = Vector::Zero(scales_.size());
  initial_state.head(start.size()) = start;
  return initial_state;
}

Eigen::Map<const Matrix> Ode::LoadState(const Vector& at) {
  if (!covariates_.is_constant()) evaluator_.SetCovariates(covariates_.Evaluate(at.tail(1)[0]));
  return {at.data(), 1, evaluator_.dimension()};
}

std::vector<FieldEvaluator::Derivative> Ode::EvaluateJacobian(const Vector& at) {
  auto derivatives = evaluator_.EvaluateSparseJacobian(LoadState(at).transpose());
  if (covariates_.is_constant()) return derivatives;
  // A one-sided difference, since a step may start at a kink of a series.
  const auto d = static_cast<int>(evaluator_.dimension());
  Vector later = at;
  later[d] += std::copysign(1e-6 * scales_[d] + 1e-12 * std::abs(at[d]), covariates_.duration());
  Vector later_slope;
  Vector own_slope;
  EvaluateSlope(later, later_slope);
  EvaluateSlope(at, own_slope);
  for (int i = 0; i < d; ++i)
    derivatives.push_back({i, d, (later_slope[i] - own_slope[i]) / (later[d] - at[d])});
  return derivatives;
}

std::uint8_t Ode::ClassifyInside(const Vector& at) {
  std::uint8_t inside = 0;
  evaluator_.ClassifyInside(LoadState(at), {&inside, 1});
  return inside;
}

void Ode::EvaluateSlope(const Vector& at, Vector& out, std::span<std::uint8_t> inside) {
  ++evaluations;
  out.resize(at.size());
  if (!at.allFinite()) {
    out.setConstant(std::nan(""));
    return;
  }
  const Index d = evaluator_.dimension();
  evaluator_.EvaluateDrift(LoadState(at), Eigen::Map<Matrix>(out.data(), 1, d), inside);
  out.tail(out.size() - d).setOnes();
}

double Ode::ComputeErrorNorm(const Vector& change) const {
  const auto tolerance = absolute_tolerance_.array() + relative_tolerance_ * state.array().abs();
  return std::sqrt((change.array() / tolerance).square().mean());
}

void Ode::AcceptProposal() {
  state.swap(proposal);
  slope.swap(proposal_slope);
}

std::unique_ptr<Stepper> MakeExplicitStepper(Ode& ode) {
  return std::make_unique<DormandPrince>(ode);
}

}  // namespace driftfield
