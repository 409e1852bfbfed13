#include "core/filtering/fitted_model.h"

#include <cfloat>
#include <cmath>

#include "core/model/field_evaluator.h"

namespace driftfield {
namespace {

// What one coordinate's jumps add to its drift and diffusion, at the reference diffusion.
struct JumpMoments {
  Index coordinate = 0;
  double reference_diffusion = 0;
  double drift = 0;
  double diffusion = 0;

  // Adds `moment`, which grows as D^power if the sizes grow with the noise.
  void AddTo(MatrixSpan out, double moment, MatrixView diffusions, double power) const {
    auto values = out.col(coordinate).array();
    if (reference_diffusion > 0) {
      values += moment * (diffusions.col(coordinate).array() / reference_diffusion).pow(power);
    } else {
      values += moment;
    }
  }
};

// Under order 2, the filter supplies the positions' rates, and takes the last half of the outputs.
// Jumps enter by their mean and variance per unit of time.
class FittedEvaluator final : public SdeEvaluator {
 public:
  explicit FittedEvaluator(const ModelData& model) : field_(model) {
    for (const Unit& unit : model.units) {
      for (std::size_t k = 0; k < unit.jumps.size(); ++k) {
        JumpMoments moments{unit.sites.front().outputs[k], unit.jumps[k].reference_diffusion};
        for (const auto& [rate, mean_size, size_sd] : unit.jumps[k].components) {
          moments.drift += rate * mean_size;
          moments.diffusion += rate * (mean_size * mean_size + size_sd * size_sd) / 2;
        }
        jumps_.push_back(moments);
      }
    }
  }

  void EvaluateDrift(MatrixView inputs, MatrixSpan out) override {
    field_.EvaluateDrift(inputs, GetScratch(inputs));
    out = GetScratch(inputs).rightCols(out.cols());
    if (jumps_.empty()) return;
    field_.EvaluateDiffusion(inputs, GetScratch(inputs));
    for (const JumpMoments& moments : jumps_)
      moments.AddTo(out, moments.drift, GetScratch(inputs), /*power=*/0.5);
  }

  void EvaluateDiffusion(MatrixView inputs, MatrixSpan out) override {
    field_.EvaluateDiffusion(inputs, GetScratch(inputs));
    out = GetScratch(inputs).rightCols(out.cols());
    for (const JumpMoments& moments : jumps_)
      moments.AddTo(out, moments.diffusion, GetScratch(inputs), /*power=*/1);
  }

  // Far from the data, even a fitted form gives way to a constant, and a constant stays.
  bool HasConstantDiffusion() const override { return field_.HasConstantDiffusion(); }

 private:
  MatrixSpan GetScratch(MatrixView inputs) {
    if (scratch_.rows() < inputs.rows()) scratch_.resize(inputs.rows(), field_.dimension());
    return scratch_.topRows(inputs.rows());
  }

  FieldEvaluator field_;
  std::vector<JumpMoments> jumps_;
  Matrix scratch_;
};

}  // namespace

StateSpaceModel MakeStateSpaceModel(const ModelData& model) {
  const Description& description = model.description;
  const Index r = description.system.dimension();
  const Index d = r / description.order;
  StateSpaceModel result{
      .order = description.order,
      .make_evaluator = [&model] { return std::make_unique<FittedEvaluator>(model); },
      .diffusion_factors = Vector::Ones(d),
      .noise_correlation = model.noise_correlation.size() > 0
                               ? Matrix(model.noise_correlation.bottomRightCorner(d, d))
                               : Matrix::Identity(d, d),
      .colored_noise = model.colored_noise,
      .measurement = model.measurement,
      .prior_mean = Vector::Zero(r),
      .prior_sd = FieldEvaluator(model).GetScales(),
      .min_inputs = Vector::Constant(r, -DBL_MAX),
      .max_inputs = Vector::Constant(r, DBL_MAX)};
  if (result.measurement.variance.size() == 0) {
    result.measurement = {Vector::Zero(d), Vector::Zero(d), Vector::Zero(d)};
    for (Index j = 0; j < std::min(d, std::ssize(description.equations)); ++j)
      result.measurement.variance[j] = description.equations[j].measurement_variance;
  }
  for (Index j = 0; j < r; ++j) {
    if (description.system.coordinates[j].period > 0) {
      result.prior_mean[j] = NAN;
    } else if (description.sample.rows() > 0) {
      result.prior_mean[j] = description.sample.col(j).mean();
    }
  }
  for (const Covariate& covariate : description.system.covariates) {
    if (covariate.is_time() && covariate.period > 0)
      result.season_rate = std::max(result.season_rate, 2 * M_PI / covariate.period);
  }
  return result;
}

}  // namespace driftfield
