#include "driftfield/model.h"

#include <tbb/blocked_range.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <span>
#include <utility>

#include "core/data/covariates.h"
#include "core/data/second_order_system.h"
#include "core/errors.h"
#include "core/model/derived_errors.h"
#include "core/model/field_evaluator.h"
#include "core/model/model_data.h"
#include "core/model/standard_errors.h"

namespace driftfield {
namespace {

constexpr Index kBlocksPerTask = 8;

void CheckPoints(const Description& description, const RowsView& points) {
  const System& system = description.system;
  if (points.cols() != system.point_size() && !system.covariates.empty()) {
    throw InvalidArgument(
        "points: they have {} columns, but the model reads {}: its {} coordinates, and then {}",
        points.cols(), system.point_size(), system.dimension(), DescribeCovariates(system));
  }
  if (points.cols() != system.point_size()) {
    throw InvalidArgument("points: they have {} columns, but the model has {} coordinates{}",
                          points.cols(), system.dimension(),
                          ExplainMissingVelocities(description, points.cols()));
  }
  if (IsL1NormInRange(points)) return;
  for (Index row = 0; row < points.rows(); ++row) {
    for (Index k = 0; k < points.cols(); ++k) {
      if (std::abs(points(row, k)) <= kMaxMagnitude) continue;
      throw InvalidArgument(
          "points: in row {}, {} '{}' is {}, but must be finite and at most {} in magnitude",
          row + 1, k < system.dimension() ? "coordinate" : "covariate",
          GetPointColumnName(system, k), points(row, k), kMaxMagnitude);
    }
  }
}

// Computes blocks of an Evaluation, on one thread.
class BlockEvaluator {
 public:
  BlockEvaluator(const ModelData& model, FieldEvaluator evaluator)
      : model_(model), evaluator_(std::move(evaluator)) {}

  void Evaluate(const RowsView& points, Index first, Index count, Evaluation& out) {
    states_ = points.middleRows(first, count);
    drift_.resize(count, evaluator_.dimension());
    evaluator_.EvaluateDrift(states_, drift_, std::span(out.inside).subspan(first, count));
    out.drift.middleRows(first, count) = drift_;
    if (out.standard_errors.size() > 0) {
      out.standard_errors.middleRows(first, count) =
          ComputeStandardErrors(model_, evaluator_, states_, drift_);
    }
    if (out.diffusion.size() > 0) FillDiffusion(out.diffusion.middleRows(first, count));
    if (out.diffusion_errors.size() > 0) {
      out.diffusion_errors.middleRows(first, count) =
          ComputeDiffusionErrors(model_, evaluator_, states_);
    }
    if (out.jacobians.size() > 0) {
      Matrix jacobians(count, out.jacobians.cols());
      evaluator_.EvaluateJacobians(states_, jacobians);
      out.jacobians.middleRows(first, count) = jacobians;
      if (out.jacobian_errors.size() > 0) {
        out.jacobian_errors.middleRows(first, count) =
            ComputeJacobianErrors(model_, evaluator_, states_, jacobians);
      }
    }
  }

 private:
  void FillDiffusion(Eigen::Ref<Rows> out) {
    const Index d = evaluator_.dimension();
    Matrix diagonal(states_.rows(), d);
    evaluator_.EvaluateDiffusion(states_, diagonal);
    if (out.cols() == d) {
      out = diagonal;
      return;
    }
    out.setZero();
    const Matrix root = diagonal.cwiseSqrt();
    Matrix correlations(states_.rows(), evaluator_.HasStateDependentCorrelation() ? d * d : 0);
    if (correlations.size() > 0) evaluator_.EvaluateCorrelations(states_, correlations);
    for (Index i = 0; i < d; ++i) {
      out.col(i * d + i) = diagonal.col(i);
      for (Index j = 0; j < i && model_.noise_correlation.size() > 0; ++j) {
        const auto products = root.col(i).cwiseProduct(root.col(j));
        if (correlations.size() > 0) {
          out.col(i * d + j) = correlations.col(i * d + j).cwiseProduct(products);
        } else {
          out.col(i * d + j) = model_.noise_correlation(i, j) * products;
        }
        out.col(j * d + i) = out.col(i * d + j);
      }
    }
  }

  const ModelData& model_;
  FieldEvaluator evaluator_;
  Matrix states_;
  Matrix drift_;
};

}  // namespace

Model::Model(ModelData data) : data_(std::make_unique<const ModelData>(std::move(data))) {}

Model::~Model() = default;

const Description& Model::description() const { return data_->description; }

Evaluation Model::Evaluate(RowsView points, Wanted requested, const Progress& progress) const {
  const System& system = description().system;
  CheckPoints(description(), points);
  if (requested.standard_errors && !description().has_standard_errors) {
    throw FailedPrecondition(
        "this model has no standard errors, since the paper's method and posterior draws have "
        "none; fit it with `method=auto`");
  }
  const Index n = points.rows();
  const Index d = dimension();
  FieldEvaluator evaluator(*data_);
  Evaluation out{Rows(n, d), std::vector<std::uint8_t>(n)};
  if (requested.standard_errors) out.standard_errors.resize(n, d);
  if (requested.diffusion) out.diffusion.resize(n, system.structure.empty() ? d * d : d);
  if (requested.jacobians) out.jacobians.resize(n, evaluator.jacobian_size());
  if (requested.standard_errors && requested.diffusion) out.diffusion_errors.resize(n, d);
  if (requested.standard_errors && requested.jacobians)
    out.jacobian_errors.resizeLike(out.jacobians);

  // Block boundaries do not depend on the thread count, so neither does the rounding.
  const Index block_size = evaluator.block_rows();
  if (n <= block_size) {
    if (n > 0) BlockEvaluator(*data_, std::move(evaluator)).Evaluate(points, 0, n, out);
    return out;
  }
  const Index block_count = (n + block_size - 1) / block_size;
  std::atomic<Index> finished_count = 0;
  tbb::parallel_for(tbb::blocked_range<Index>(0, block_count, d > block_size ? 1 : kBlocksPerTask),
                    [&](const auto& range) {
                      BlockEvaluator block_evaluator(*data_, FieldEvaluator(*data_));
                      for (Index i = range.begin(); i < range.end(); ++i) {
                        if (progress && i % kBlocksPerTask == 0) {
                          progress("evaluating",
                                   static_cast<double>(finished_count.fetch_add(kBlocksPerTask)) /
                                       static_cast<double>(block_count));
                        }
                        block_evaluator.Evaluate(points, i * block_size,
                                                 std::min(block_size, n - i * block_size), out);
                      }
                    });
  return out;
}

}  // namespace driftfield
