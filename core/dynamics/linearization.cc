#include "core/dynamics/linearization.h"

#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "core/model/field_evaluator.h"

namespace driftfield {
namespace {

// A z-score. It exceeds the usual 2 because the point was searched for: a random walk shows mean
// reversion of two standard errors in one dataset of four.
constexpr double kSignificantZScore = 3;

// At most 1 mismatch in this many: one side of a 95% interval.
constexpr int kDrawsPerMismatch = 40;
// A mismatch probability of 1/20 shows within this many draws with probability 0.99.
constexpr int kEarlyStopDraws = 100;

// How the errors of one of a unit's outputs enter the linearisation. Columns stand for independent
// standard normal numbers, which all sites of the unit share.
struct ErrorSource {
  // The Jacobian entry of each row of `slopes`.
  std::vector<FieldEvaluator::Derivative> entries;
  Matrix slopes;
  Matrix drift;  // d rows.
};

ErrorSource ComputeErrorSource(const Unit& unit, Index output, const Vector& position) {
  const Uncertainty& uncertainty = unit.uncertainty[output];
  const Index inputs = std::ssize(unit.input_map.inputs);
  ErrorSource source{{},
                     Matrix(std::ssize(unit.sites) * inputs, uncertainty.factor.cols()),
                     Matrix::Zero(position.size(), uncertainty.factor.cols())};
  Vector perturbations(inputs);
  for (Index k = 0; k < inputs; ++k) perturbations[k] = 1e-3 * unit.input_map.inputs[k].scale;

  for (const Site& site : unit.sites) {
    Matrix values = position(site.inputs).transpose().replicate(1 + 2 * inputs, 1);
    values.middleRows(1, inputs).diagonal() += perturbations;
    values.bottomRows(inputs).diagonal() -= perturbations;
    Matrix features(values.rows(), unit.input_map.feature_count());
    unit.input_map.Apply(values, features);
    const Matrix loadings = EvaluateBasis(uncertainty.terms, features) * uncertainty.factor;
    source.drift.row(site.outputs[output]) = loadings.row(0);
    for (Index k = 0; k < inputs; ++k) {
      source.slopes.row(std::ssize(source.entries)) =
          (loadings.row(1 + k) - loadings.row(1 + inputs + k)) / (2 * perturbations[k]);
      source.entries.push_back({site.outputs[output], site.inputs[k], 0});
    }
  }
  return source;
}

// Works in coordinates that are divided by their scales.
class Linearization {
 public:
  Linearization(const Model& model, const Vector& position)
      : model_(model),
        position_(position),
        evaluator_(model.data()),
        scales_(evaluator_.GetScales()),
        jacobian_(ComputeScaledJacobian(evaluator_, scales_, position)) {
    for (const Unit& unit : model.data().units) {
      for (Index output = 0; output < std::ssize(unit.uncertainty); ++output) {
        sources_.push_back(ComputeErrorSource(unit, output, position));
      }
    }
  }

  const Matrix& jacobian() const { return jacobian_; }

  // An error e in the drift moves its zero by -J^-1 e.
  Vector ComputePositionErrors() const {
    const Matrix response =
        scales_.asDiagonal() * jacobian_.inverse() * scales_.cwiseInverse().asDiagonal();
    Vector variances = Vector::Zero(position_.size());
    for (const ErrorSource& source : sources_) {
      variances += (response * source.drift).rowwise().squaredNorm();
    }
    return variances.cwiseSqrt();
  }

  // A zero must exist if the drift is significant all around it, with the signs that the Jacobian
  // predicts. This tests both ends of each principal axis of the position's error. For order 2
  // the velocities are exactly 0, so it tests the force, the last d outputs, over the d positions.
  bool IsZeroSignificant() const {
    constexpr Index kRadiusCount = 20;
    const Index d = position_.size() / model_.description().order;
    const Vector errors = Evaluate(position_.transpose()).standard_errors.row(0);
    const Vector relative = errors.cwiseQuotient(scales_).tail(d);
    if (relative.maxCoeff() == 0) return true;
    const Matrix weighted =
        relative.cwiseMax(1e-6 * relative.maxCoeff()).cwiseInverse().asDiagonal() *
        jacobian_.bottomLeftCorner(d, d);
    const Eigen::SelfAdjointEigenSolver<Matrix> axes(weighted.transpose() * weighted);

    for (Index ray = 0; ray < 2 * d; ++ray) {
      const Vector axis = (ray % 2 == 0 ? 1 : -1) * axes.eigenvectors().col(ray / 2);
      Rows points = position_.transpose().replicate(kRadiusCount, 1);
      for (Index i = 0; i < kRadiusCount; ++i) {
        const double radius = 4 * std::pow(0.75, kRadiusCount - 1 - i);
        points.row(i).head(d) += radius * axis.cwiseProduct(scales_.head(d));
      }
      if (!BecomesSignificant(Evaluate(points), weighted * axis)) return false;
    }
    return true;
  }

  // By sampling Jacobians, since an eigenvalue is strongly nonlinear in them where two are close.
  bool IsStabilitySignificant(Stability stability) const {
    const int draw_count = (position_.size() <= 20 ? 10 : 1) * kDrawsPerMismatch;
    std::mt19937_64 generator(1);
    std::normal_distribution<double> normal;
    int mismatch_count = 0;
    for (int draw = 0; draw < draw_count && mismatch_count * kDrawsPerMismatch <= draw_count;
         ++draw) {
      if (draw == kEarlyStopDraws && mismatch_count == 0) break;
      Matrix drawn = jacobian_;
      for (const ErrorSource& source : sources_) {
        Vector normals(source.slopes.cols());
        for (double& value : normals) value = normal(generator);
        const Vector changes = source.slopes * normals;
        for (Index i = 0; i < changes.size(); ++i) {
          const FieldEvaluator::Derivative& entry = source.entries[i];
          drawn(entry.output, entry.input) +=
              changes[i] * scales_[entry.input] / scales_[entry.output];
        }
      }
      mismatch_count += ClassifyStability(ComputeSortedEigenvalues(drawn)) != stability;
    }
    return mismatch_count * kDrawsPerMismatch <= draw_count;
  }

 private:
  Evaluation Evaluate(RowsView points) const {
    return model_.Evaluate(points, {.standard_errors = true});
  }

  // `expected` is the direction in which the drift, over its errors, should grow along the ray.
  static bool BecomesSignificant(const Evaluation& ray, const Vector& expected) {
    const Vector direction = expected.normalized();
    for (Index i = 0; i < ray.drift.rows() && ray.inside[i] != 0; ++i) {
      const auto errors = ray.standard_errors.row(i).tail(direction.size()).array();
      const auto drift = ray.drift.row(i).tail(direction.size()).array();
      const double score = (errors > 0).select(drift / errors, 0).matrix().dot(direction);
      if (score > kSignificantZScore) return true;
      if (score < 0) break;  // The next zero has been passed.
    }
    return false;
  }

  const Model& model_;
  const Vector& position_;
  FieldEvaluator evaluator_;
  Vector scales_;
  Matrix jacobian_;
  std::vector<ErrorSource> sources_;
};

// Whether a verdict says that the standard errors may not cover the drift's error. The other kinds
// report data that the fit has corrected for or excluded.
bool UnderminesFixedPoints(const Verdict& verdict) {
  using enum VerdictKind;
  constexpr std::array kKinds = {kMemory,         kCoarseSampling, kChangingDynamics,
                                 kWrongStructure, kUnevenSampling, kPoorFit,
                                 kUnchecked};
  return std::ranges::count(kKinds, verdict.kind) > 0;
}

}  // namespace

Matrix ComputeScaledJacobian(FieldEvaluator& field, const Vector& scales, const Vector& state) {
  return scales.cwiseInverse().asDiagonal() * field.EvaluateDenseJacobian(state) *
         scales.asDiagonal();
}

Eigenvalues ComputeSortedEigenvalues(const Matrix& jacobian) {
  const Eigen::EigenSolver<Matrix> solver(jacobian, /*computeEigenvectors=*/false);
  Eigenvalues values(solver.eigenvalues().begin(), solver.eigenvalues().end());
  // Finite differences split a repeated real eigenvalue into a pair with a negligible imaginary
  // part.
  for (auto& value : values) {
    if (std::abs(value.imag()) < 1e-4 * std::abs(value.real())) value.imag(0);
  }
  std::sort(values.begin(), values.end(), [](const auto& a, const auto& b) {
    return std::pair(a.real(), a.imag()) > std::pair(b.real(), b.imag());
  });
  return values;
}

Stability ClassifyStability(const Eigenvalues& sorted) {
  if (sorted.front().real() < 0) return Stability::kStable;
  return sorted.back().real() < 0 ? Stability::kSaddle : Stability::kUnstable;
}

FixedPoint DescribeFixedPoint(const Model& model, const Vector& position) {
  const Linearization linearization(model, position);
  FixedPoint point;
  const Index velocity_count = model.description().order == 2 ? position.size() / 2 : 0;
  point.position = position;
  point.position.tail(velocity_count).setZero();
  point.eigenvalues = ComputeSortedEigenvalues(linearization.jacobian());
  point.stability = ClassifyStability(point.eigenvalues);
  const auto complex_eigenvalue = std::find_if(point.eigenvalues.begin(), point.eigenvalues.end(),
                                               [](const auto& value) { return value.imag() != 0; });
  point.spiral = complex_eigenvalue != point.eigenvalues.end();
  if (point.spiral) point.period = 2 * std::numbers::pi / std::abs(complex_eigenvalue->imag());
  if (!model.description().has_standard_errors) return point;

  point.standard_error = linearization.ComputePositionErrors();
  point.standard_error.tail(velocity_count).setZero();
  if (std::ranges::any_of(model.description().verdicts, UnderminesFixedPoints) ||
      !linearization.IsZeroSignificant()) {
    point.evidence = Evidence::kUncertain;
  } else if (!linearization.IsStabilitySignificant(point.stability)) {
    point.evidence = Evidence::kKindUncertain;
  } else {
    point.evidence = Evidence::kEstablished;
  }
  return point;
}

}  // namespace driftfield
