// FindFixedPoints: damped Newton iterations from seeds across the data.
#include "core/dynamics/fixed_points.h"

#include <Eigen/LU>
#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "core/dynamics/eigenvalue_errors.h"
#include "core/dynamics/linearization.h"
#include "core/errors.h"
#include "core/model/field_evaluator.h"
#include "core/numerics/progress.h"
#include "driftfield/dynamics.h"

namespace driftfield {
namespace {

// Lengths are in units of each coordinate's scale.
constexpr double kMaxNewtonStep = 0.5;
constexpr double kNewtonTolerance = 1e-10;
constexpr double kStalledNewtonTolerance = 1e-6;
constexpr double kSamePointTolerance = 1e-4;

constexpr std::string_view kFixedPointStage = "finding fixed points";

constexpr int kMaxIterations = 60;
constexpr int kMaxHalvings = 8;
constexpr double kMinReciprocalCondition = 1e-8;

class ZeroSearch {
 public:
  explicit ZeroSearch(const ModelData& model)
      : evaluator_(model), scales_(evaluator_.GetScales()) {}

  // An isolated zero inside the data, if the iteration finds one.
  std::optional<Vector> FindZero(Vector state) {
    Vector drift = EvaluateDriftAt(state);
    for (int iteration = 0; iteration < kMaxIterations; ++iteration) {
      const Matrix jacobian = evaluator_.EvaluateDenseJacobian(state) * scales_.asDiagonal();
      const Vector weights = jacobian.rowwise().norm().cwiseInverse();
      if (!weights.allFinite()) break;
      const Eigen::PartialPivLU<Matrix> factors(weights.asDiagonal() * jacobian);
      if (!(factors.rcond() > kMinReciprocalCondition)) break;

      // The damped step must reduce the next Newton step: a test that is invariant to the scaling
      // of the drift.
      const Vector newton = -factors.solve(weights.cwiseProduct(drift));
      const double length = newton.lpNorm<Eigen::Infinity>();
      if (length < kNewtonTolerance) return KeepIfInside(state + newton.cwiseProduct(scales_));
      double damping = std::min(1.0, kMaxNewtonStep / length);
      for (int halving = 0;; ++halving, damping /= 2) {
        if (halving == kMaxHalvings) {
          return length < kStalledNewtonTolerance ? KeepIfInside(state) : std::nullopt;
        }
        const Vector next = state + damping * newton.cwiseProduct(scales_);
        drift = EvaluateDriftAt(next);
        if (factors.solve(weights.cwiseProduct(drift)).norm() < newton.norm()) {
          state = next;
          break;
        }
      }
    }
    return std::nullopt;
  }

 private:
  Vector EvaluateDriftAt(const Vector& state) {
    Matrix drift(1, state.size());
    evaluator_.EvaluateDrift(state.transpose(), drift);
    return drift.transpose();
  }

  std::optional<Vector> KeepIfInside(const Vector& state) {
    std::uint8_t inside = 0;
    evaluator_.ClassifyInside(state.transpose(), {&inside, 1});
    return inside != 0 ? std::optional(state) : std::nullopt;
  }

  FieldEvaluator evaluator_;
  Vector scales_;
};

// States of the data, and points on lines between them, which reach the saddles that the data
// seldom visit and the edges beyond the sample.
std::vector<Vector> MakeNewtonSeeds(const ModelData& model) {
  const Rows& sample = model.description.sample;
  const Index d = model.description.system.dimension();
  Vector centre = Vector::Zero(d);
  for (const Unit& unit : model.units) {
    const InputMap map = MakeCoveredMap(unit);
    for (Index site = 0; site < std::ssize(unit.sites); ++site) {
      for (Index k = 0; k < std::ssize(map.inputs); ++k) {
        centre[GetCoveredCoordinate(unit, site, k)] = map.inputs[k].origin;
      }
    }
  }
  std::vector<Vector> seeds{centre};
  const Index count = std::min(sample.rows(), std::clamp<Index>(40'000 / (d * d), 8, 256));
  for (Index i = 0; i < count; ++i) {
    const Vector state = sample.row(i * sample.rows() / count);
    const Vector other = sample.row((i * 7919 + 1) % sample.rows());
    seeds.push_back(state);
    seeds.emplace_back(state + (i % 4 == 0 ? -0.2 : 0.5) * (other - state));
  }
  return seeds;
}

// Angles go to [0, period) if the data are there, and otherwise around zero.
void WrapAngles(const Description& description, Vector& state) {
  for (Index k = 0; k < state.size(); ++k) {
    const double period = description.system.coordinates[k].period;
    if (period == 0) continue;
    state[k] = std::remainder(state[k], period);
    const bool is_unsigned =
        description.sample.rows() > 0 && description.sample.col(k).minCoeff() >= 0;
    if (is_unsigned && state[k] < 0) state[k] += period;
  }
}

bool IsSamePoint(const System& system, const Vector& scales, const Vector& a, const Vector& b) {
  for (Index k = 0; k < a.size(); ++k) {
    const double period = system.coordinates[k].period;
    const double difference = period > 0 ? std::remainder(a[k] - b[k], period) : a[k] - b[k];
    if (std::abs(difference) > kSamePointTolerance * scales[k]) return false;
  }
  return true;
}

// In order of position.
std::vector<Vector> FindZeros(const Model& model, const Progress& progress) {
  const std::vector<Vector> seeds = MakeNewtonSeeds(model.data());
  std::vector<std::optional<Vector>> found(seeds.size());
  ForEachIndex(std::ssize(seeds), kFixedPointStage, progress,
               [&](Index i) { found[i] = ZeroSearch(model.data()).FindZero(seeds[i]); });

  const Vector scales = FieldEvaluator(model.data()).GetScales();
  std::vector<Vector> zeros;
  for (std::optional<Vector>& zero : found) {
    const auto is_same = [&](const Vector& known) {
      return IsSamePoint(model.description().system, scales, known, *zero);
    };
    if (!zero || std::any_of(zeros.begin(), zeros.end(), is_same)) continue;
    WrapAngles(model.description(), *zero);
    zeros.push_back(*zero);
  }
  std::sort(zeros.begin(), zeros.end(), [](const Vector& a, const Vector& b) {
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
  });
  return zeros;
}

}  // namespace

std::vector<Vector> FindStableZeros(const Model& model) {
  std::vector<Vector> zeros = FindZeros(model, {});
  FieldEvaluator evaluator(model.data());
  const Vector scales = evaluator.GetScales();
  std::erase_if(zeros, [&](const Vector& zero) {
    const Matrix jacobian = ComputeScaledJacobian(evaluator, scales, zero);
    return ClassifyStability(ComputeSortedEigenvalues(jacobian)) != Stability::kStable;
  });
  return zeros;
}

std::vector<FixedPoint> FindFixedPoints(const Model& model, const Progress& progress) {
  if (!model.description().system.covariates.empty())
    return FindFixedPoints(model, FixedPointOptions{}, progress);
  if (model.dimension() > kMaxFixedPointDimension) {
    throw LimitExceeded("the model has {} coordinates, over the limit of {} for fixed points",
                        model.dimension(), kMaxFixedPointDimension);
  }
  const std::vector<Vector> zeros = FindZeros(model, MakePartProgress(progress, 0, 3));
  std::vector<FixedPoint> points(zeros.size());
  ForEachIndex(std::ssize(zeros), kFixedPointStage, MakePartProgress(progress, 1, 3),
               [&](Index i) { points[i] = DescribeFixedPoint(model, zeros[i]); });
  if (model.description().has_standard_errors) {
    SetEigenvalueErrors(model.data(), points,
                        std::bind_front(MakePartProgress(progress, 2, 3), kFixedPointStage));
  }
  for (FixedPoint& point : points) SetTimeScales(point);
  return points;
}

}  // namespace driftfield
