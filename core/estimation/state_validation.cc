#include "core/estimation/state_validation.h"

#include <cmath>

#include "core/basis/basis_validation.h"
#include "core/data/complete_rows.h"
#include "core/data/slice_validation.h"
#include "core/estimation/append_state.h"
#include "core/estimation/paper/paper.h"
#include "core/estimation/state_space/iterate_validation.h"
#include "core/model/description_validation.h"
#include "core/numerics/field_checks.h"

namespace driftfield {
namespace {

constexpr Index kMaxStoredTerms = 1024;
constexpr Index kMaxStoredModels = 8;
constexpr Index kMaxStoredSubsteps = 16;

void ValidateBinnedSamples(const BinnedSamples& samples, Index feature_count) {
  const Index sample_count = std::max<Index>(samples.size(), 1);
  CheckVector("weights", samples.weights, sample_count,
              {DBL_TRUE_MIN, DBL_MAX, kPositive.description});
  CheckMatrix("features", samples.features, sample_count, feature_count);
  CheckVector("targets", samples.targets, sample_count);
}

void ValidateJumpState(const JumpState& state, const JumpProcess& process) {
  const Index size = 3 * std::ssize(process.components);
  CheckVector("parameters", state.parameters, size);
  CheckMatrix("information", state.information, size, size);
  CheckValue("size_scale", state.size_scale, kPositive);
  CheckValue("location_information", state.location_information, {0.01, 1});
  CheckValue("scale_information", state.scale_information, {0.01, 1});
  CheckValue("drift_offset_variance", state.drift_offset_variance, kNonNegative);
  CheckValue("min_glitch_size", state.min_glitch_size, kNonNegative);
}

void ValidateJointSamples(const JointSamples& samples, const Unit& unit) {
  const Index count = samples.features.rows();
  if (count == 0) return;
  const Index m = unit.drift.output_count();
  CheckMatrix("features", samples.features, count, unit.input_map.feature_count());
  CheckMatrix("precisions", samples.precisions, count, m * m);
  CheckMatrix("weighted_targets", samples.weighted_targets, count, m);
}

void ValidateUnitState(const UnitState& state, const Unit& unit) {
  const Index feature_count = unit.input_map.feature_count();
  CheckVector("feature_min", state.feature_min, feature_count);
  CheckVector("feature_max", state.feature_max, feature_count);
  CheckVector("(feature_max - feature_min)", state.feature_max - state.feature_min, feature_count,
              kNonNegative);
  const auto validate_regressions =
      [&](std::string_view name, const std::vector<RegressionState>& regressions, Index count) {
        CheckSize(name, std::ssize(regressions), count);
        CheckElements(name, regressions, [&](const RegressionState& regression, Index) {
          CheckMember("samples", [&] { ValidateBinnedSamples(regression.samples, feature_count); });
          CheckMember("candidates",
                      [&] { ValidateCandidateModels(regression.candidates, feature_count); });
        });
      };
  validate_regressions("drift", state.drift, unit.drift.output_count());
  validate_regressions("log_diffusion", state.log_diffusion, unit.drift.output_count());
  validate_regressions("log_diffusion_matrix", state.log_diffusion_matrix,
                       unit.diffusion_matrix ? unit.diffusion_matrix->logarithm.output_count() : 0);
  CheckSize("jumps", std::ssize(state.jumps), std::ssize(unit.jumps));
  CheckElements("jumps", state.jumps,
                [&](const JumpState& jumps, Index k) { ValidateJumpState(jumps, unit.jumps[k]); });
  CheckMember("joint_drift", [&] { ValidateJointSamples(state.joint_drift, unit); });
}

void ValidateResidualSettings(const ResidualSettings& settings, Index dimension) {
  CheckValue("median_time_step", settings.median_time_step, kPositive);
  CheckValue("max_time_step", settings.max_time_step, kPositive);
  CheckValue("max_rate", settings.max_rate, kNonNegative);
  CheckValue("rk4_substep_count", settings.rk4_substep_count,
             MakeIntegerRange(0, kMaxStoredSubsteps));
  CheckVector("measurement_variance", settings.measurement_variance, dimension, kNonNegative);
  CheckVector("measurement_variance_per_diffusion", settings.measurement_variance_per_diffusion,
              dimension, kNonNegative);
  CheckVector("filter_pole", settings.filter_pole, dimension,
              {0, std::nextafter(1.0, 0.0), "a value in [0, 1)"});
  CheckVector("variance_inflation", settings.variance_inflation, dimension,
              {1, DBL_MAX, "a finite number of at least 1"});
  CheckVector("median_jump_size", settings.median_jump_size, dimension, kNonNegative);
  if (settings.noise_correlation.size() > 0) {
    CheckMatrix("noise_correlation", settings.noise_correlation, dimension, dimension);
  }
  CheckElements("exclusion_intervals", settings.exclusion_intervals,
                [&](const ExclusionInterval& interval, Index) {
                  CheckValue("coordinate", interval.coordinate, MakeIndexRange(dimension));
                  CheckValue("censoring", static_cast<int>(interval.censoring),
                             MakeIntegerRange(0, static_cast<int>(Censoring::kTrackLoss)));
                });
}

void ValidateEstimatorState(const EstimatorState& state, const ModelData& model) {
  CheckSize("units", std::ssize(state.units), std::ssize(model.units));
  CheckElements("units", state.units, [&](const UnitState& unit_state, Index u) {
    if (model.units[u].log_diffusion.monomials.empty()) {
      throw FieldError("", "the state of a unit whose log_diffusion has no monomials",
                       "at least the constant");
    }
    ValidateUnitState(unit_state, model.units[u]);
    if (unit_state.joint_drift.features.rows() > 0)
      CheckSize("(outputs)", model.units[u].drift.output_count(),
                model.description.system.dimension());
  });
  CheckMember("settings", [&] {
    ValidateResidualSettings(state.settings, model.description.system.dimension());
  });
  CheckValue("step_count", state.step_count, kPositive);
  CheckValue("searched_step_count", state.searched_step_count, kPositive);
  CheckVector("diffusion_factors", state.diffusion_factors, state.diffusion_factors.size(),
              kPositive);
}

void ValidateSegmentIndex(const SegmentIndex& index) {
  CheckValue("mean_segment_rows", static_cast<double>(index.mean_segment_rows), kCount);
  CheckVector("hashes", index.hashes, index.hashes.size(), kCount);
  CheckValue("duplicate_row_count", static_cast<double>(index.duplicate_row_count), kCount);
}

void ValidateTrackTails(const DatasetSlice& tails, const System& system) {
  CheckMember("track_tails", [&] {
    ValidateSlice(tails, RemoveErrorColumns(system));
    CheckValue("partial_rows", static_cast<double>(CountPartialRows(tails, system)), {0, 0});
  });
}

// An append puts the checkpoint's members into the model, so they must be valid there.
void ValidateCheckpoint(const AppendCheckpoint& checkpoint, const ModelData& model) {
  const Description& description = checkpoint.description;
  if (description.system != model.description.system ||
      description.options != model.description.options ||
      description.order != model.description.order ||
      description.equations.size() != model.description.equations.size())
    throw FieldError("description", "that of another model", "the model's system and options");
  CheckMember("description", [&] { ValidateDescription(description); });
  CheckMember("recent_rows",
              [&] { ValidateSlice(checkpoint.recent_rows, description.GetObservedSystem()); });
  ValidateTrackTails(checkpoint.track_tails, description.GetObservedSystem());
  const Index size = checkpoint.noise_correlation.size() > 0 ? description.system.dimension() : 0;
  CheckMatrix("noise_correlation", checkpoint.noise_correlation, size, size, {-1, 1});
  CheckSize("state_space_iterate", checkpoint.state_space_iterate.has_value(),
            model.append_state->state_space_iterate.has_value());
  if (checkpoint.state_space_iterate) {
    CheckMember("state_space_iterate",
                [&] { ValidateStateSpaceIterate(*checkpoint.state_space_iterate, model); });
  }
}

void ValidatePaperState(const paper::UnitState& state, const Unit& unit) {
  const Index output_count = unit.drift.output_count();
  const paper::Samples& samples = state.samples;
  const Index sample_count = std::max<Index>(samples.size(), 1);
  CheckVector("samples.weights", samples.weights, sample_count, kPositive);
  CheckMatrix("samples.features", samples.features, sample_count, unit.input_map.feature_count());
  CheckMatrix("samples.targets", samples.targets, sample_count, output_count);
  CheckSize("samples.folds", std::ssize(samples.folds), sample_count);
  CheckValues("samples.folds", samples.folds, MakeIndexRange(paper::kFolds));
  CheckVector("squared_residuals", state.squared_residuals, output_count);
  CheckValue("window_count", state.window_count, {1, kCount.max});
  CheckValue("searched_window_count", state.searched_window_count, kFinite);
  const paper::Settings& settings = state.settings;
  CheckValue("settings.kernel_bandwidth", settings.kernel_bandwidth, kPositive);
  if (settings.markov_bandwidth != 0) {
    CheckValue("settings.markov_bandwidth", settings.markov_bandwidth, kPositive);
  }
  CheckValue("settings.ridge", settings.ridge, kPositive);
  CheckValue("settings.centres", settings.centres, MakeIntegerRange(1, kMaxPaperCentres));
}

}  // namespace

// Term 0 is the constant, and every model starts with it.
void ValidateCandidateModels(const CandidateModels& candidates, Index feature_count) {
  const Index term_count = std::ssize(candidates.terms);
  CheckSize("terms", term_count, 1, kMaxStoredTerms);
  CheckElements("terms", candidates.terms,
                [&](const Term& term, Index) { ValidateCompilableTerm(term, feature_count); });
  if (!IsConstant(candidates.terms.front())) {
    throw FieldError("terms[0]", "a term that is not constant", "the constant term");
  }
  CheckSize("models", std::ssize(candidates.models), 1, kMaxStoredModels);
  CheckElements("models", candidates.models, [&](const ActiveSet& active_set, Index) {
    CheckSize("", std::ssize(active_set), 1, term_count);
    CheckElements("", active_set, [&](const ActiveTerm& active_term, Index i) {
      CheckValue("term", active_term.term, MakeIndexRange(i == 0 ? 1 : term_count));
      CheckValue("variance", active_term.variance, kPositive);
    });
  });
}

void ValidateAppendState(const ModelData& model) {
  const AppendState& state = *model.append_state;
  const System system = model.description.GetObservedSystem();
  CheckMember("retained_rows", [&] { ValidateSlice(state.retained_rows, system); });
  ValidateTrackTails(state.track_tails, system);
  CheckValue("refit_rows", static_cast<double>(state.refit_rows), kCount);
  CheckMember("segment_index", [&] { ValidateSegmentIndex(state.segment_index); });
  if (state.checkpoint)
    CheckMember("checkpoint", [&] { ValidateCheckpoint(*state.checkpoint, model); });
  // Only the state-space estimator can extend a model with a hidden state or a measurement model.
  const bool is_state_space = model.measurement.variance.size() > 0 || model.description.order == 2;
  CheckSize("state_space_iterate", state.state_space_iterate.has_value(), is_state_space);
  if (is_state_space) {
    CheckValue("(description.options.method)", static_cast<int>(model.description.options.method),
               {0, 0});
    return CheckMember("state_space_iterate",
                       [&] { ValidateStateSpaceIterate(*state.state_space_iterate, model); });
  }
  if (model.description.options.method == Method::kAuto) {
    return CheckMember("auto_state", [&] { ValidateEstimatorState(state.auto_state, model); });
  }
  CheckSize("paper_state", std::ssize(state.paper_state), std::ssize(model.units));
  // The paper's method does not discover inputs, so only a structure gives it several units.
  if (system.structure.empty()) CheckSize("paper_state", std::ssize(state.paper_state), 1);
  CheckElements("paper_state", state.paper_state, [&](const paper::UnitState& unit_state, Index u) {
    ValidatePaperState(unit_state, model.units[u]);
  });
}

}  // namespace driftfield
