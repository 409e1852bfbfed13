#include "core/regression/prior.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

namespace driftfield {
namespace {

constexpr int kFirstShapeFamily = 8;
constexpr double kMaxBaseMonomials = 60;
// A rate that peaks in one season needs more than one harmonic.
constexpr int kSeasonalSlopeHarmonics = 2;

// Costs in addition to that of choosing the term's inputs.
constexpr double kKernelCost = 3.3;
constexpr double kNoiseScaledKernelCost = 1.5;  // And 1 more with a constant amplitude.
constexpr double kShapeCost = 4.5;
constexpr double kRepeatDiscount = 3.2;
constexpr double kCovariateCost = 2;

double ComputeLogBinomial(double n, double k) {
  double sum = 0;
  for (int i = 0; i < k; ++i) sum += std::log(std::max(n - i, 1.0) / (i + 1));
  return sum;
}

Term MakeHarmonicTerm(std::vector<int> angles, const Vector& multiples,
                      const Monomial& factor = kConstant) {
  Term term = MakeMonomialTerm(factor);
  term.kind = Term::Kind::kHarmonic;
  term.subset = std::move(angles);
  term.parameters = multiples;
  return term;
}

double ComputeSlopeNorm(const Term& term) {
  return term.parameters.head(static_cast<Index>(term.subset.size())).norm();
}

}  // namespace

Prior::Prior(const InputMap& map, Role role, double penalty_multiplier, double resolution)
    : role_(role), penalty_multiplier_(penalty_multiplier), resolution_(resolution) {
  for (const InputScale& input : map.inputs) {
    const int index = input_count();
    first_feature_.push_back(static_cast<int>(feature_count()));
    if (input.periodic) angles_.push_back(first_feature_.back());
    input_of_.insert(input_of_.end(), input.periodic ? 2 : 1, index);
  }
}

InputSet Prior::GetInputs(const Term& term) const {
  InputSet set = 0;
  for (const int feature : term.subset) set |= InputSet{1} << input_of_[feature];
  for (const int feature : term.monomial) {
    if (feature != kNoFeature) set |= InputSet{1} << input_of_[feature];
  }
  return set;
}

std::vector<int> Prior::GetFeatures(InputSet inputs) const {
  std::vector<int> indices;
  for (int feature = 0; feature < feature_count(); ++feature) {
    if (inputs >> input_of_[feature] & 1) indices.push_back(feature);
  }
  return indices;
}

std::vector<int> Prior::GetNonPeriodicFeatures(InputSet inputs) const {
  for (const int angle : angles_) inputs &= ~(InputSet{1} << input_of_[angle]);
  return GetFeatures(inputs);
}

std::vector<Term> Prior::MakeBaseTerms() const {
  const std::vector<int> nonperiodic = GetNonPeriodicFeatures();
  const auto count = static_cast<double>(nonperiodic.size());
  std::vector<Term> terms = {MakeMonomialTerm(kConstant)};
  std::size_t last_degree_starts = 0;
  const int max_degree = role_ == Role::kLogDiffusion ? 2 : count > 2 ? 3 : 5;
  for (int degree = 1; degree <= max_degree; ++degree) {
    if (degree > 1 && ComputeLogBinomial(count + degree, degree) > std::log(kMaxBaseMonomials))
      break;
    const std::size_t end = terms.size();
    for (std::size_t prefix = std::exchange(last_degree_starts, end); prefix < end; ++prefix) {
      for (const int feature : nonperiodic) {
        if (degree > 1 && feature < terms[prefix].monomial[degree - 2]) continue;
        terms.push_back(MakeMonomialTerm(MultiplyMonomial(terms[prefix].monomial, feature)));
      }
    }
  }
  AddHarmonics(terms);
  return terms;
}

std::vector<Term> Prior::MakeLinearTerms() const {
  std::vector<Term> terms = MakeBaseTerms();
  std::erase_if(terms, [](const Term& term) { return !IsLinear(term); });
  return terms;
}

std::vector<Term> Prior::MakeWideSigmoidTerms() const {
  if (role_ != Role::kDrift || input_count() < 2) return {};
  std::vector<Term> wide_sigmoids;
  for (const int feature : GetNonPeriodicFeatures(~linear_only_inputs_)) {
    wide_sigmoids.push_back({.kind = Term::Kind::kRidge,
                             .subset = {feature},
                             .parameters = Eigen::Vector2d(1.3, 0),
                             .ridge_function = RidgeFunction::kSigmoid});
  }
  return wide_sigmoids;
}

void Prior::AddHarmonics(std::vector<Term>& terms) const {
  const bool is_low_dimensional = input_count() <= 4;
  for (const int angle : angles_) {
    for (int multiple = 1; multiple <= (is_low_dimensional ? 4 : 2); ++multiple) {
      terms.push_back(MakeHarmonicTerm({angle}, Vector::Constant(1, multiple)));
    }
    const bool is_season = covariates_ >> input_of_[angle] & 1 && role_ == Role::kDrift;
    for (const int feature :
         is_low_dimensional || is_season ? GetNonPeriodicFeatures() : std::vector<int>{}) {
      for (int multiple = 1; multiple <= (is_season ? kSeasonalSlopeHarmonics : 1); ++multiple) {
        terms.push_back(MakeHarmonicTerm({angle}, Vector::Constant(1, multiple),
                                         MultiplyMonomial(kConstant, feature)));
      }
    }
    for (const int other : angles_) {
      if (other <= angle) continue;
      terms.push_back(MakeHarmonicTerm({angle, other}, Eigen::Vector2d(1, -1)));
      if (input_count() <= 10)
        terms.push_back(MakeHarmonicTerm({angle, other}, Eigen::Vector2d(1, 1)));
      if (!is_low_dimensional) continue;
      for (const auto& [first, second] : {std::pair{2, -2}, {2, -1}, {1, -2}, {2, 1}, {1, 2}}) {
        terms.push_back(MakeHarmonicTerm({angle, other}, Eigen::Vector2d(first, second)));
      }
    }
  }
}

int Prior::GetFamily(const Term& term) {
  if (IsPolynomial(term)) return std::min(GetPolynomialDegree(term), 5);
  if (term.kind == Term::Kind::kRidge)
    return kFirstShapeFamily + static_cast<int>(term.ridge_function);
  return term.subset.size() > 1 ? 7 : 6;
}

double Prior::ComputeMultiplicityCorrection(int family, int count) {
  // A system that uses a ridge function once tends to use it again. The discount is constant, so
  // that the net cost stays positive.
  return family >= kFirstShapeFamily && count > 1 ? kRepeatDiscount : std::log(count);
}

void Prior::DeclareCovariates(int count) {
  covariates_ = ((InputSet{1} << count) - 1) << (input_count() - count);
}

double Prior::ComputeCovariateCost(InputSet inputs) const {
  return kCovariateCost * std::popcount(inputs & covariates_);
}

bool Prior::IsSeasonalSlope(const Term& term) const {
  return term.kind == Term::Kind::kHarmonic && term.subset.size() == 1 &&
         GetDegree(term.monomial) == 1 && (covariates_ >> input_of_[term.subset[0]] & 1) != 0;
}

double Prior::GetFirstTermCost() const { return role_ == Role::kDrift ? 3 : 2; }

double Prior::ComputeNegativeLogPrior(const Term& term) const {
  const double m = input_count();
  const bool grows_quickly =
      term.kind == Term::Kind::kRidge
          ? term.ridge_function == RidgeFunction::kExponential || HasExponent(term.ridge_function)
          : term.kind == Term::Kind::kMonomial && GetDegree(term.monomial) > 2;
  if (grows_quickly && role_ == Role::kLogDiffusion) return HUGE_VAL;
  if (linear_only_inputs_ != 0 && !IsLinear(term) && (GetInputs(term) & linear_only_inputs_) != 0)
    return HUGE_VAL;
  if (IsPolynomial(term)) {
    constexpr std::array<double, 6> kDriftCosts = {0, 0.5, 1.5, 2.5, 5.5, 5.5};
    constexpr std::array<double, 6> kDiffusionCosts = {0, 1, 2.5, 2.5, 5.5, 5.5};
    const std::array<double, 6>& costs = role_ == Role::kDrift ? kDriftCosts : kDiffusionCosts;
    const int degree = GetFamily(term);
    return (degree > 1 ? penalty_multiplier_ : 1) *
           (costs[degree] + ComputeLogBinomial(m + degree - 1, degree));
  }
  if (term.kind == Term::Kind::kKernels && term.parameters.size() == 0 &&
      term.eps < 2 * resolution_ * resolution_)
    return HUGE_VAL;
  Term subset_term;
  subset_term.subset = term.subset;
  double input_cost = ComputeLogBinomial(m, std::popcount(GetInputs(subset_term)));
  if (term.IsNoiseScaled())
    return penalty_multiplier_ *
           (input_cost + kNoiseScaledKernelCost + (term.parameters[2] > 0 ? 0 : 1));
  if (term.kind == Term::Kind::kKernels) return penalty_multiplier_ * (input_cost + kKernelCost);
  // With a large shift, a product is nearly the ridge function alone.
  if (term.IsProduct()) input_cost += std::log(m) + 1 + 0.1 * term.parameters.tail(1).squaredNorm();
  return penalty_multiplier_ * (input_cost + kShapeCost + (term.subset.size() > 1 ? 1 : 0) +
                                (penalty_multiplier_ + ComputeSlopeNorm(term) * resolution_) *
                                    ComputeSharpnessCost(term));
}

double ComputeSharpnessCost(const Term& term) {
  const double slope_norm = ComputeSlopeNorm(term);
  return (term.ridge_function == RidgeFunction::kSoftplus || HasDomainBoundary(term.ridge_function)
              ? 0.1
              : 0.7) *
         std::log1p(slope_norm * slope_norm / 4);
}

}  // namespace driftfield
