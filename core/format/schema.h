// The stored form of a model, in MessagePack:
//
//   [kModelMagic, kFormatVersion, {"required_features": [name...], section key: [version, struct]}]
//
// A struct is a map of its members, and a reader ignores keys that it does not know. The keys and
// the enumerators' values are the format, so members and enumerators may be renamed freely. A
// released key never changes, nor does the meaning of its value, which for a Term includes the
// scale of its columns. docs/architecture.md says how to add a field.
#pragma once

#include <algorithm>
#include <boost/preprocessor/seq/enum.hpp>
#include <boost/preprocessor/seq/for_each.hpp>
#include <boost/preprocessor/seq/transform.hpp>
#include <boost/preprocessor/tuple/elem.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>
#include <concepts>
#include <string_view>
#include <type_traits>

#include "core/estimation/append_state.h"
#include "core/model/model_data.h"

namespace driftfield {

constexpr std::string_view kModelMagic = "driftfield model";
constexpr std::string_view kRequiredFeaturesKey = "required_features";
constexpr int kFormatVersion = 2;

// A section's version increases only if a key is removed or changes its meaning.
struct Section {
  std::string_view key;
  int version;
};
constexpr Section kModelSection{"model", 1};
constexpr Section kDescriptionSection{"description", 1};
constexpr Section kAppendStateSection{"append_state", 1};

// A capability without which a reader would give wrong results for a model that uses it. The writer
// lists those that the model uses, and a reader rejects a model that lists one that is not here.
struct RequiredFeature {
  std::string_view name;
  bool (*is_used_by)(const ModelData&);
};
constexpr RequiredFeature kRequiredFeatures[] = {
    {"correlated_noise", [](const ModelData& model) { return model.noise_correlation.size() > 0; }},
    {"second_order", [](const ModelData& model) { return model.description.order == 2; }},
    {"colored_noise",
     [](const ModelData& model) { return model.colored_noise.variance.size() > 0; }},
    {"measurement_model",
     [](const ModelData& model) {
       return model.measurement.variance.size() > 0 || model.measurement.exposure > 0;
     }},
    {"error_columns",
     [](const ModelData& model) { return model.description.system.error_column_count() > 0; }},
    {"covariates",
     [](const ModelData& model) { return !model.description.system.covariates.empty(); }},
    {"jumps", [](const ModelData& model) { return HasJumps(model.units); }},
    {"boundaries",
     [](const ModelData& model) {
       return std::ranges::any_of(model.units,
                                  [](const Unit& unit) { return !unit.boundaries.empty(); });
     }},
    {"diffusion_matrix",
     [](const ModelData& model) {
       return std::ranges::any_of(
           model.units, [](const Unit& unit) { return unit.diffusion_matrix.has_value(); });
     }},
    {"given_form", [](const ModelData& model) { return !model.description.options.form.empty(); }},
    {"groups", [](const ModelData& model) { return !model.group_departures.empty(); }},
    {"partial_rows",
     [](const ModelData& model) { return model.append_state->retained_rows.rows.states.hasNaN(); }},
};

// An optional member that is absent keeps the default that its struct gives it.
enum class Presence { kRequired, kOptional };

// Each entry is (key, member) or (key, member, Presence::kOptional), and ForEachMember(object,
// visit) calls `visit` with those arguments for each member of a const or mutable value. The
// structured binding makes a struct with a member beyond those listed fail to compile.
#define DRIFTFIELD_MEMBERS(Type, ...)                                                \
  template <class T, class Visit>                                                    \
  requires std::same_as<std::remove_const_t<T>, Type>                                \
  void ForEachMember(T& object, Visit&& visit) {                                     \
    [[maybe_unused]] auto& [BOOST_PP_SEQ_ENUM(BOOST_PP_SEQ_TRANSFORM(                \
        DRIFTFIELD_MEMBER_NAME, , BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__)))] = object; \
    BOOST_PP_SEQ_FOR_EACH(DRIFTFIELD_VISIT, , BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__)) \
  }
#define DRIFTFIELD_MEMBER_NAME(s, data, entry) BOOST_PP_TUPLE_ELEM(1, entry)
#define DRIFTFIELD_VISIT(r, data, entry) DRIFTFIELD_VISIT_ENTRY entry
#define DRIFTFIELD_VISIT_ENTRY(key, member, ...) \
  visit(key, object.member __VA_OPT__(, ) __VA_ARGS__);

DRIFTFIELD_MEMBERS(Coordinate, ("name", name), ("period", period),
                   ("error_column", error_column, Presence::kOptional))
DRIFTFIELD_MEMBERS(Structure, ("unit", unit), ("inputs", inputs))
DRIFTFIELD_MEMBERS(Covariate, ("name", name), ("source", source), ("period", period))
DRIFTFIELD_MEMBERS(CovariateRange, ("lowest", lowest), ("highest", highest))
DRIFTFIELD_MEMBERS(System, ("coordinates", coordinates), ("structure", structure),
                   ("time_unit", time_unit), ("covariates", covariates, Presence::kOptional),
                   ("group", group, Presence::kOptional))
DRIFTFIELD_MEMBERS(PaperOptions, ("smoothing_bandwidth", smoothing_bandwidth),
                   ("kernel_bandwidth", kernel_bandwidth), ("markov_bandwidth", markov_bandwidth),
                   ("eta", eta), ("ridge", ridge), ("centres", centres))
DRIFTFIELD_MEMBERS(MeasurementSd, ("coordinate", coordinate), ("sd", sd))
DRIFTFIELD_MEMBERS(ColumnRoles, ("time_column", time_column), ("track_column", track_column),
                   ("time_step", time_step), ("time_scale", time_scale), ("backward", backward),
                   ("keep_order", keep_order), ("wide", wide), ("time_unit", time_unit),
                   ("missing_values", missing_values))
DRIFTFIELD_MEMBERS(InitialValue, ("parameter", parameter), ("value", value))
DRIFTFIELD_MEMBERS(GivenForm, ("drift_equations", drift_equations),
                   ("diffusion_equations", diffusion_equations), ("initial_values", initial_values))
DRIFTFIELD_MEMBERS(FitOptions, ("method", method), ("paper", paper),
                   ("order", order, Presence::kOptional),
                   ("noise_model", noise_model, Presence::kOptional),
                   ("exposure", exposure, Presence::kOptional),
                   ("measurement_sds", measurement_sds, Presence::kOptional),
                   ("column_roles", column_roles, Presence::kOptional),
                   ("form", form, Presence::kOptional))
DRIFTFIELD_MEMBERS(Parameter, ("name", name), ("value", value), ("standard_error", standard_error))
DRIFTFIELD_MEMBERS(EquationTerm, ("term", term), ("coefficient", coefficient),
                   ("standard_error", standard_error),
                   ("parameters", parameters, Presence::kOptional))
DRIFTFIELD_MEMBERS(Formula, ("sympy", sympy), ("latex", latex), ("given", given))
DRIFTFIELD_MEMBERS(EquationTest, ("p_value", p_value), ("drift_p_value", drift_p_value),
                   ("diffusion_p_value", diffusion_p_value),
                   ("free_log_likelihood", free_log_likelihood))
DRIFTFIELD_MEMBERS(JumpComponent, ("rate", rate), ("mean_size", mean_size), ("size_sd", size_sd))
DRIFTFIELD_MEMBERS(Jumps, ("rate", rate), ("rate_standard_error", rate_standard_error),
                   ("mean_size", mean_size), ("mean_size_standard_error", mean_size_standard_error),
                   ("size_sd", size_sd), ("size_sd_standard_error", size_sd_standard_error),
                   ("components", components), ("reference_diffusion", reference_diffusion),
                   ("shared_rate", shared_rate))
DRIFTFIELD_MEMBERS(
    Equation, ("subject", subject), ("inputs", inputs), ("terms", terms),
    ("closed_form", closed_form), ("state_dependent_diffusion", state_dependent_diffusion),
    ("mean_diffusion", mean_diffusion), ("measurement_variance", measurement_variance),
    ("relative_error", relative_error), ("explained_share", explained_share),
    ("noise_correlation_time", noise_correlation_time, Presence::kOptional),
    ("colored_noise_variance", colored_noise_variance, Presence::kOptional),
    ("relative_measurement_sd", relative_measurement_sd, Presence::kOptional),
    ("measurement_error_scale", measurement_error_scale, Presence::kOptional),
    ("diffusion_inputs", diffusion_inputs, Presence::kOptional),
    ("jumps", jumps, Presence::kOptional),
    ("state_dependent_correlation", state_dependent_correlation, Presence::kOptional),
    ("drift_formula", drift_formula, Presence::kOptional),
    ("diffusion_formula", diffusion_formula, Presence::kOptional),
    ("diffusion_terms", diffusion_terms, Presence::kOptional),
    ("mean_diffusion_se", mean_diffusion_se, Presence::kOptional),
    ("measurement_variance_se", measurement_variance_se, Presence::kOptional),
    ("noise_correlation_time_se", noise_correlation_time_se, Presence::kOptional),
    ("colored_noise_variance_se", colored_noise_variance_se, Presence::kOptional))
DRIFTFIELD_MEMBERS(Verdict, ("kind", kind), ("subjects", subjects), ("message", message))
DRIFTFIELD_MEMBERS(Profile, ("lowest", lowest), ("highest", highest), ("mean", mean),
                   ("deviation", deviation), ("histogram", histogram),
                   ("autocorrelation", autocorrelation), ("residual_histogram", residual_histogram),
                   ("residual_autocorrelation", residual_autocorrelation))
DRIFTFIELD_MEMBERS(SolverSummary, ("termination_reason", termination_reason),
                   ("iteration_count", iteration_count), ("discretization", discretization))
DRIFTFIELD_MEMBERS(GroupTest, ("drift_p_value", drift_p_value),
                   ("diffusion_p_value", diffusion_p_value), ("has_replicates", has_replicates))
DRIFTFIELD_MEMBERS(Group, ("label", label), ("tracks", tracks), ("steps", steps))
DRIFTFIELD_MEMBERS(GroupTerm, ("coordinate", coordinate), ("term", term))
DRIFTFIELD_MEMBERS(GroupDifference, ("first", first), ("second", second),
                   ("coordinate", coordinate), ("term", term), ("value", value), ("low", low),
                   ("high", high))
DRIFTFIELD_MEMBERS(GroupVariation, ("coordinate", coordinate),
                   ("drift_between_groups", drift_between_groups),
                   ("drift_between_tracks", drift_between_tracks),
                   ("log_diffusion_between_groups", log_diffusion_between_groups),
                   ("log_diffusion_between_tracks", log_diffusion_between_tracks))
DRIFTFIELD_MEMBERS(GroupAnalysis, ("test", test), ("groups", groups), ("terms", terms),
                   ("departures", departures), ("standard_errors", standard_errors),
                   ("differences", differences), ("variations", variations))
DRIFTFIELD_MEMBERS(Description, ("system", system), ("options", options),
                   ("paper_settings", paper_settings), ("rows", rows), ("gap_rows", gap_rows),
                   ("tracks", tracks), ("steps", steps), ("long_steps", long_steps),
                   ("wild_steps", wild_steps), ("typical_step", typical_step),
                   ("duration", duration), ("has_standard_errors", has_standard_errors),
                   ("equations", equations), ("verdicts", verdicts), ("profile_lag", profile_lag),
                   ("profiles", profiles), ("sample", sample),
                   ("solver_summary", solver_summary, Presence::kOptional),
                   ("order", order, Presence::kOptional),
                   ("exposure", exposure, Presence::kOptional),
                   ("selection", selection, Presence::kOptional),
                   ("partial_rows", partial_rows, Presence::kOptional),
                   ("parameters", parameters, Presence::kOptional),
                   ("log_likelihood", log_likelihood, Presence::kOptional),
                   ("equation_test", equation_test, Presence::kOptional),
                   ("covariate_ranges", covariate_ranges, Presence::kOptional),
                   ("groups", groups, Presence::kOptional))
DRIFTFIELD_MEMBERS(InputScale, ("origin", origin), ("scale", scale), ("periodic", periodic))
DRIFTFIELD_MEMBERS(InputMap, ("inputs", inputs),
                   ("constant_features", constant_features, Presence::kOptional))
DRIFTFIELD_MEMBERS(CubicBSpline, ("direction", direction), ("multiplier", multiplier),
                   ("output", output), ("start", start), ("spacing", spacing),
                   ("coefficients", coefficients), ("focus", warp_center), ("core", warp_scale))
DRIFTFIELD_MEMBERS(KernelSum, ("subset", subset), ("centres", centres), ("eps", eps),
                   ("weights", weights), ("normaliser", normaliser))
DRIFTFIELD_MEMBERS(Instruction, ("operation", operation), ("value", value))
DRIFTFIELD_MEMBERS(Expression, ("instructions", instructions))
DRIFTFIELD_MEMBERS(OutputExpression, ("expression", expression), ("output", output))
DRIFTFIELD_MEMBERS(Field, ("monomials", monomials), ("coefficients", coefficients),
                   ("curves", splines), ("kernel_sums", kernel_sums),
                   ("expressions", expressions, Presence::kOptional))
DRIFTFIELD_MEMBERS(Term, ("kind", kind), ("monomial", monomial), ("subset", subset),
                   ("parameters", parameters), ("shape", ridge_function), ("centres", centres),
                   ("eps", eps), ("mixing", mixing),
                   ("expression", expression, Presence::kOptional))
DRIFTFIELD_MEMBERS(Uncertainty, ("terms", terms), ("factor", factor))
DRIFTFIELD_MEMBERS(Support, ("extra_outputs", extra_outputs), ("extra_map", extra_map),
                   ("centres", centres), ("whiteners", whiteners), ("inside_level", inside_level),
                   ("pull_rate", restoring_rate), ("far_log_diffusion", far_log_diffusion),
                   ("highest_log_diffusion", max_log_diffusion),
                   ("covariate_count", covariate_count, Presence::kOptional))
DRIFTFIELD_MEMBERS(Site, ("inputs", inputs), ("outputs", outputs))
DRIFTFIELD_MEMBERS(JumpProcess, ("components", components),
                   ("reference_diffusion", reference_diffusion), ("group", group),
                   ("shared_rate", shared_rate), ("size_loadings", size_loadings))
DRIFTFIELD_MEMBERS(Boundary, ("output", output), ("position", position), ("is_upper", is_upper),
                   ("is_absorbing", is_absorbing))
DRIFTFIELD_MEMBERS(DiffusionMatrix, ("log_scales", log_scales), ("logarithm", logarithm))
DRIFTFIELD_MEMBERS(Unit, ("sites", sites), ("input_map", input_map), ("drift", drift),
                   ("log_diffusion", log_diffusion), ("uncertainty", uncertainty),
                   ("support", support), ("jumps", jumps, Presence::kOptional),
                   ("boundaries", boundaries, Presence::kOptional),
                   ("diffusion_matrix", diffusion_matrix, Presence::kOptional),
                   ("diffusion_uncertainty", diffusion_uncertainty, Presence::kOptional))
DRIFTFIELD_MEMBERS(MeasurementModel, ("variance", variance),
                   ("relative_variance", relative_variance), ("error_scale", error_scale),
                   ("exposure", exposure))
DRIFTFIELD_MEMBERS(ColoredNoise, ("correlation_time", correlation_time), ("variance", variance))
DRIFTFIELD_MEMBERS(CoordinateDepartures, ("unit", unit), ("output", output), ("terms", terms),
                   ("coefficients", coefficients), ("error_factors", error_factors),
                   ("log_diffusions", log_diffusions),
                   ("log_diffusion_error_factors", log_diffusion_error_factors),
                   ("equation_errors", equation_errors),
                   ("conditional_diffusion_error", conditional_diffusion_error))
DRIFTFIELD_MEMBERS(UnitSnapshots, ("inputs", inputs), ("values", values), ("steps", steps))
DRIFTFIELD_MEMBERS(NamedTrack, ("name", name), ("begin", begin), ("rows", rows),
                   ("first_time", first_time), ("last_time", last_time),
                   ("wait_before", leading_gap_duration), ("wait_after", trailing_gap_duration))
DRIFTFIELD_MEMBERS(DatasetSlice, ("rows", rows), ("named_tracks", named_tracks),
                   ("unit_snapshots", unit_snapshots))
DRIFTFIELD_MEMBERS(BinnedSamples, ("features", features), ("weights", weights),
                   ("targets", targets))
DRIFTFIELD_MEMBERS(ActiveTerm, ("term", term), ("variance", variance))
DRIFTFIELD_MEMBERS(CandidateModels, ("terms", terms), ("models", models))
DRIFTFIELD_MEMBERS(RegressionState, ("cells", samples), ("shortlist", candidates))
DRIFTFIELD_MEMBERS(JumpState, ("parameters", parameters), ("information", information),
                   ("size_scale", size_scale), ("location_information", location_information),
                   ("scale_information", scale_information),
                   ("drift_offset_variance", drift_offset_variance),
                   ("min_glitch_size", min_glitch_size))
DRIFTFIELD_MEMBERS(JointSamples, ("features", features), ("precisions", precisions),
                   ("weighted_targets", weighted_targets))
DRIFTFIELD_MEMBERS(UnitState, ("lowest", feature_min), ("highest", feature_max), ("drift", drift),
                   ("log_diffusion", log_diffusion), ("jumps", jumps, Presence::kOptional),
                   ("log_diffusion_matrix", log_diffusion_matrix, Presence::kOptional),
                   ("joint_drift", joint_drift, Presence::kOptional))
DRIFTFIELD_MEMBERS(ExclusionInterval, ("coordinate", coordinate), ("place", center),
                   ("radius", radius), ("wall", is_reflecting),
                   ("censoring", censoring, Presence::kOptional))
DRIFTFIELD_MEMBERS(ResidualSettings, ("typical_step", median_time_step),
                   ("longest_step", max_time_step), ("flow_steps", rk4_substep_count),
                   ("rate", max_rate), ("noise", measurement_variance),
                   ("noise_per_diffusion", measurement_variance_per_diffusion),
                   ("filter", filter_pole), ("inflation", variance_inflation),
                   ("jump", median_jump_size), ("trapezoid", uses_trapezoid),
                   ("correlation", noise_correlation), ("zones", exclusion_intervals))
DRIFTFIELD_MEMBERS(EstimatorState, ("units", units), ("scheme", settings), ("steps", step_count),
                   ("searched_steps", searched_step_count),
                   ("diffusion_factors", diffusion_factors, Presence::kOptional))
DRIFTFIELD_MEMBERS(paper::Samples, ("features", features), ("targets", targets),
                   ("weights", weights), ("folds", folds))
DRIFTFIELD_MEMBERS(paper::Settings, ("kernel_bandwidth", kernel_bandwidth),
                   ("markov_bandwidth", markov_bandwidth), ("ridge", ridge), ("centres", centres))
DRIFTFIELD_MEMBERS(paper::UnitState, ("samples", samples), ("settings", settings),
                   ("squared_residuals", squared_residuals), ("windows", window_count),
                   ("searched_windows", searched_window_count))
DRIFTFIELD_MEMBERS(Expansion, ("terms", terms), ("coefficients", coefficients))
DRIFTFIELD_MEMBERS(NoiseParameter, ("kind", kind), ("coordinate", coordinate),
                   ("other_coordinate", other_coordinate))
DRIFTFIELD_MEMBERS(OutputIterate, ("drift", drift), ("drift_models", drift_models),
                   ("log_diffusion", log_diffusion), ("max_log_diffusion", max_log_diffusion),
                   ("diffusion_state", diffusion_state))
DRIFTFIELD_MEMBERS(QuadraticModel, ("gram", gram), ("gradient", gradient))
DRIFTFIELD_MEMBERS(StateSpaceIterate, ("order", order), ("input_map", input_map),
                   ("min_features", min_features), ("max_features", max_features),
                   ("states", states), ("prior_mean", prior_mean), ("prior_sd", prior_sd),
                   ("median_step", median_step), ("resolution", resolution), ("outputs", outputs),
                   ("noise_correlation", noise_correlation), ("colored_noise", colored_noise),
                   ("measurement", measurement), ("noise_parameters", noise_parameters),

                   ("diffusion_reads_velocity", diffusion_reads_velocity),
                   ("variance_inflation", variance_inflation), ("earlier_rows", earlier_rows),
                   ("season_rate", season_rate, Presence::kOptional),
                   ("clipped_ranges", clipped_ranges, Presence::kOptional))
DRIFTFIELD_MEMBERS(SegmentIndex, ("mean_segment_rows", mean_segment_rows), ("hashes", hashes),
                   ("duplicate_rows", duplicate_row_count))
DRIFTFIELD_MEMBERS(AppendCheckpoint, ("recent_rows", recent_rows), ("tails", track_tails),
                   ("description", description), ("noise_correlation", noise_correlation),
                   ("state_space_iterate", state_space_iterate))
DRIFTFIELD_MEMBERS(AppendState, ("whole", has_all_rows), ("kept", retained_rows),
                   ("tails", track_tails), ("refit_rows", refit_rows), ("auto_summary", auto_state),
                   ("paper_summary", paper_state),
                   ("state_space_iterate", state_space_iterate, Presence::kOptional),
                   ("segment_index", segment_index, Presence::kOptional),
                   ("checkpoint", checkpoint, Presence::kOptional))

template <class T, class Visit>
requires std::same_as<std::remove_const_t<T>, Chunk>
void ForEachMember(T& value, Visit&& visit) {
  [[maybe_unused]] auto& [states, steps, owned_row_count, departures] = value;
  visit("states", states);
  visit("steps", steps);
  visit("owned", owned_row_count);
}

// The model section. The other two members of ModelData are sections of their own.
template <class T, class Visit>
requires std::same_as<std::remove_const_t<T>, ModelData>
void ForEachMember(T& value, Visit&& visit) {
  [[maybe_unused]] auto& [description, units, noise_correlation, append_state, measurement,
                          colored_noise, group_departures] = value;
  visit("units", units);
  visit("noise_correlation", noise_correlation, Presence::kOptional);
  visit("measurement", measurement, Presence::kOptional);
  visit("colored_noise", colored_noise, Presence::kOptional);
  visit("group_departures", group_departures, Presence::kOptional);
}

#undef DRIFTFIELD_VISIT_ENTRY
#undef DRIFTFIELD_VISIT
#undef DRIFTFIELD_MEMBER_NAME
#undef DRIFTFIELD_MEMBERS

}  // namespace driftfield
