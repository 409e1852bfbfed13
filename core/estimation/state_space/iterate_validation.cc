#include "core/estimation/state_space/iterate_validation.h"

#include <fmt/core.h>

#include "core/basis/basis_validation.h"
#include "core/basis/term_list.h"
#include "core/estimation/state_validation.h"
#include "core/numerics/field_checks.h"
#include "core/numerics/linear_algebra.h"

namespace driftfield {
namespace {

constexpr Index kMaxIterateTerms = 1024;
constexpr Index kMaxIterateStates = 4096;

void ValidateExpansion(const Expansion& expansion, Index feature_count) {
  CheckSize("terms", std::ssize(expansion.terms), 1, kMaxIterateTerms);
  CheckElements("terms", expansion.terms,
                [&](const Term& term, Index) { ValidateCompilableTerm(term, feature_count); });
  if (!IsConstant(expansion.terms.front()))
    throw FieldError("terms[0]", "a term that is not constant", "the constant term");
  CheckVector("coefficients", expansion.coefficients, CountColumns(expansion.terms));
}

void ValidateOutputIterate(const OutputIterate& output, const Prior& prior) {
  const Index feature_count = prior.feature_count();
  CheckMember("drift", [&] { ValidateExpansion(output.drift, feature_count); });
  CheckMember("log_diffusion", [&] { ValidateExpansion(output.log_diffusion, feature_count); });
  CheckMember("drift_models", [&] { ValidateCandidateModels(output.drift_models, feature_count); });
  CheckValue("max_log_diffusion", output.max_log_diffusion, kFinite);
  // Selection and the equations look up these terms' columns.
  std::vector<Term> terms = output.drift.terms;
  AddMissingTerms(output.drift_models.terms, terms);
  AddMissingTerms(prior.MakeBaseTerms(), terms);
  AddDivisors(terms);
  CheckSize("drift.terms (with all base terms, divisors and terms of drift_models)",
            std::ssize(output.drift.terms), std::ssize(terms));
}

void ValidateNoiseParameters(const StateSpaceIterate& iterate) {
  using enum NoiseParameter::Kind;
  const Index d = iterate.coordinate_count();
  CheckSize("noise_parameters", std::ssize(iterate.noise_parameters), d, d * (d + 5));
  CheckElements(
      "noise_parameters", iterate.noise_parameters, [&](const NoiseParameter& parameter, Index k) {
        const bool is_colored =
            parameter.kind == kColoredVariance || parameter.kind == kColoredRate;
        CheckValue("kind", static_cast<int>(parameter.kind),
                   MakeIntegerRange(0, k < d ? 0 : static_cast<int>(kCorrelation)));
        CheckValue("coordinate", parameter.coordinate,
                   MakeIndexRange(is_colored ? iterate.colored_noise.variance.size() : d));
        CheckValue("other_coordinate", parameter.other_coordinate,
                   MakeIndexRange(parameter.kind == kCorrelation ? parameter.coordinate : 1));
      });
}

}  // namespace

void ValidateStateSpaceIterate(const StateSpaceIterate& iterate, const ModelData& model) {
  const Description& description = model.description;
  const Index r = description.system.dimension();
  const Index d = r / description.order;
  CheckValue("order", iterate.order, MakeIntegerRange(description.order, description.order));
  CheckSize("outputs", iterate.coordinate_count(), d);
  CheckSize("outputs", d, 1, description.system.structure.empty() ? kMaxStateSpaceCoordinates : 0);
  CheckSize("(description.equations)", std::ssize(description.equations), r);
  CheckMember("input_map", [&] {
    ValidateInputMap(iterate.input_map);
    CheckSize("inputs", std::ssize(iterate.input_map.inputs), description.system.point_size());
    CheckElements("inputs", iterate.input_map.inputs, [&](const InputScale& input, Index j) {
      CheckValue("periodic", input.periodic, MakeIntegerRange(0, j < d || j >= r));
    });
  });
  const Index feature_count = iterate.input_map.feature_count();
  CheckVector("min_features", iterate.min_features, feature_count);
  CheckVector("max_features", iterate.max_features, feature_count);
  CheckVector("(max_features - min_features)", iterate.max_features - iterate.min_features,
              feature_count, kNonNegative);
  CheckSize("states", iterate.states.rows(), 1, kMaxIterateStates);
  CheckMatrix("states", iterate.states, iterate.states.rows(), description.system.point_size());
  CheckValue("season_rate", iterate.season_rate, kNonNegative);
  CheckElements("clipped_ranges", iterate.clipped_ranges,
                [&](const ExclusionInterval& range, Index) {
                  CheckValue("coordinate", range.coordinate, MakeIndexRange(d));
                  CheckValue("radius", range.radius, kNonNegative);
                  CheckValue("censoring", static_cast<int>(range.censoring),
                             MakeIntegerRange(0, static_cast<int>(Censoring::kClipped)));
                });
  CheckSize("prior_mean", iterate.prior_mean.size(), r);
  CheckVector("prior_mean (of the velocities)", iterate.prior_mean.tail(r - d), r - d);
  CheckVector("prior_sd", iterate.prior_sd, r, kPositive);
  CheckValue("resolution", iterate.resolution, kNonNegative);
  CheckValue("median_step", iterate.median_step, kPositive);
  CheckElements("outputs", iterate.outputs, [&](const OutputIterate& output, Index) {
    ValidateOutputIterate(output, iterate.MakeDriftPrior());
  });

  CheckMatrix("noise_correlation", iterate.noise_correlation, d, d, {-1, 1});
  if (!ComputeCholesky(iterate.noise_correlation))
    throw FieldError("noise_correlation", "an indefinite matrix", "a positive definite one");
  const Index colored_count = model.colored_noise.variance.size();
  CheckVector("colored_noise.variance", iterate.colored_noise.variance, colored_count,
              kNonNegative);
  CheckVector("colored_noise.correlation_time", iterate.colored_noise.correlation_time,
              colored_count, kPositive);
  CheckVector("measurement.variance", iterate.measurement.variance, d, kNonNegative);
  CheckVector("measurement.relative_variance", iterate.measurement.relative_variance, d,
              kNonNegative);
  CheckVector("measurement.error_scale", iterate.measurement.error_scale, d, kNonNegative);
  CheckValue("measurement.exposure", iterate.measurement.exposure, kNonNegative);
  ValidateNoiseParameters(iterate);
  CheckVector("variance_inflation", iterate.variance_inflation, d, kPositive);
  const Index size = iterate.ComputeOffsets().back() + std::ssize(iterate.noise_parameters);
  CheckMatrix("earlier_rows.gram", iterate.earlier_rows.gram, size, size);
  CheckVector("earlier_rows.gradient", iterate.earlier_rows.gradient, size);
}

}  // namespace driftfield
