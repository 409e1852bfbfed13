#include "proto/convert.h"

#include <fmt/core.h>

#include <algorithm>

#include "proto/convert_formulas.h"
#include "proto/convert_groups.h"
#include "proto/field_conversion.h"

namespace driftfield::wire {
namespace {

constexpr std::string_view kCollection = "models/";

void SolverSummaryToProto(const SolverSummary& summary, v1::SolverSummary* out) {
  out->set_termination_reason(
      EnumToProto<v1::SolverSummary::TerminationReason>(summary.termination_reason));
  out->set_iteration_count(summary.iteration_count);
  out->set_discretization(EnumToProto<v1::SolverSummary::Discretization>(summary.discretization));
}

SolverSummary SolverSummaryFromProto(const v1::SolverSummary& in) {
  return {
      EnumFromProto(in.termination_reason(), TerminationReason::kDirectSolve, "termination_reason"),
      in.iteration_count(),
      EnumFromProto(in.discretization(), Discretization::kKalmanFilter, "discretization")};
}

void PaperToProto(const PaperOptions& paper, v1::PaperOptions* out) {
  if (paper.smoothing_bandwidth) out->set_smoothing_bandwidth(*paper.smoothing_bandwidth);
  if (paper.kernel_bandwidth) out->set_kernel_bandwidth(*paper.kernel_bandwidth);
  if (paper.markov_bandwidth) out->set_markov_bandwidth(*paper.markov_bandwidth);
  if (paper.eta) out->set_eta(*paper.eta);
  if (paper.ridge) out->set_ridge(*paper.ridge);
  if (paper.centres) out->set_centres(*paper.centres);
}

PaperOptions PaperFromProto(const v1::PaperOptions& in) {
  PaperOptions paper;
  if (in.has_smoothing_bandwidth()) paper.smoothing_bandwidth = in.smoothing_bandwidth();
  if (in.has_kernel_bandwidth()) paper.kernel_bandwidth = in.kernel_bandwidth();
  if (in.has_markov_bandwidth()) paper.markov_bandwidth = in.markov_bandwidth();
  if (in.has_eta()) paper.eta = in.eta();
  if (in.has_ridge()) paper.ridge = in.ridge();
  if (in.has_centres()) paper.centres = in.centres();
  return paper;
}

void ColumnRolesToProto(const ColumnRoles& roles, v1::ColumnRoles* out) {
  out->set_time_column(roles.time_column);
  out->set_track_column(roles.track_column);
  out->set_time_step(roles.time_step);
  out->set_time_scale(roles.time_scale);
  out->set_backward(roles.backward);
  out->set_keep_order(roles.keep_order);
  out->set_wide(roles.wide);
  out->set_time_unit(roles.time_unit);
  CopyToRepeated(roles.missing_values, out->mutable_missing_values());
}

ColumnRoles ColumnRolesFromProto(const v1::ColumnRoles& in) {
  return {.time_column = in.time_column(),
          .track_column = in.track_column(),
          .time_step = in.time_step(),
          .time_scale = in.has_time_scale() ? in.time_scale() : 1,
          .backward = in.backward(),
          .keep_order = in.keep_order(),
          .wide = in.wide(),
          .time_unit = in.time_unit(),
          .missing_values = CopyToVector(in.missing_values())};
}

void JumpsToProto(const Jumps& jumps, v1::Jumps* out) {
  out->set_rate(jumps.rate);
  out->set_rate_standard_error(jumps.rate_standard_error);
  out->set_mean_size(jumps.mean_size);
  out->set_mean_size_standard_error(jumps.mean_size_standard_error);
  out->set_size_sd(jumps.size_sd);
  out->set_size_sd_standard_error(jumps.size_sd_standard_error);
  for (const JumpComponent& component : jumps.components) {
    v1::JumpComponent* added = out->add_components();
    added->set_rate(component.rate);
    added->set_mean_size(component.mean_size);
    added->set_size_sd(component.size_sd);
  }
  out->set_reference_diffusion(jumps.reference_diffusion);
  out->set_shared_rate(jumps.shared_rate);
}

Jumps JumpsFromProto(const v1::Jumps& in) {
  Jumps jumps{.rate = in.rate(),
              .rate_standard_error = in.rate_standard_error(),
              .mean_size = in.mean_size(),
              .mean_size_standard_error = in.mean_size_standard_error(),
              .size_sd = in.size_sd(),
              .size_sd_standard_error = in.size_sd_standard_error(),
              .reference_diffusion = in.reference_diffusion(),
              .shared_rate = in.shared_rate()};
  for (const v1::JumpComponent& component : in.components())
    jumps.components.push_back({component.rate(), component.mean_size(), component.size_sd()});
  return jumps;
}

void EquationToProto(const Equation& equation, v1::Equation* out) {
  out->set_subject(equation.subject);
  CopyToRepeated(equation.inputs, out->mutable_inputs());
  FormulasToProto(equation, out);
  CopyToRepeated(equation.diffusion_inputs, out->mutable_diffusion_inputs());
  out->set_closed_form(equation.closed_form);
  out->set_state_dependent_diffusion(equation.state_dependent_diffusion);
  out->set_mean_diffusion(equation.mean_diffusion);
  if (equation.mean_diffusion_se) out->set_mean_diffusion_se(*equation.mean_diffusion_se);
  if (equation.measurement_variance_se)
    out->set_measurement_variance_se(*equation.measurement_variance_se);
  if (equation.noise_correlation_time_se)
    out->set_noise_correlation_time_se(*equation.noise_correlation_time_se);
  if (equation.colored_noise_variance_se)
    out->set_colored_noise_variance_se(*equation.colored_noise_variance_se);
  out->set_measurement_variance(equation.measurement_variance);
  out->set_relative_error(equation.relative_error);
  out->set_explained_share(equation.explained_share);
  out->set_noise_correlation_time(equation.noise_correlation_time);
  out->set_colored_noise_variance(equation.colored_noise_variance);
  out->set_relative_measurement_sd(equation.relative_measurement_sd);
  out->set_measurement_error_scale(equation.measurement_error_scale);
  if (equation.jumps) JumpsToProto(*equation.jumps, out->mutable_jumps());
  out->set_state_dependent_correlation(equation.state_dependent_correlation);
}

Equation EquationFromProto(const v1::Equation& in) {
  Equation equation;
  equation.subject = in.subject();
  equation.inputs = CopyToVector(in.inputs());
  FormulasFromProto(in, equation);
  equation.diffusion_inputs = CopyToVector(in.diffusion_inputs());
  equation.closed_form = in.closed_form();
  equation.state_dependent_diffusion = in.state_dependent_diffusion();
  equation.mean_diffusion = in.mean_diffusion();
  if (in.has_mean_diffusion_se()) equation.mean_diffusion_se = in.mean_diffusion_se();
  if (in.has_measurement_variance_se())
    equation.measurement_variance_se = in.measurement_variance_se();
  if (in.has_noise_correlation_time_se())
    equation.noise_correlation_time_se = in.noise_correlation_time_se();
  if (in.has_colored_noise_variance_se())
    equation.colored_noise_variance_se = in.colored_noise_variance_se();
  equation.measurement_variance = in.measurement_variance();
  equation.relative_error = in.relative_error();
  equation.explained_share = in.explained_share();
  equation.noise_correlation_time = in.noise_correlation_time();
  equation.colored_noise_variance = in.colored_noise_variance();
  equation.relative_measurement_sd = in.relative_measurement_sd();
  equation.measurement_error_scale = in.measurement_error_scale();
  if (in.has_jumps()) equation.jumps = JumpsFromProto(in.jumps());
  equation.state_dependent_correlation = in.state_dependent_correlation();
  return equation;
}

void ProfileToProto(const Profile& profile, v1::Profile* out) {
  out->set_lowest(profile.lowest);
  out->set_highest(profile.highest);
  out->set_mean(profile.mean);
  out->set_deviation(profile.deviation);
  CopyToRepeated(profile.histogram, out->mutable_histogram());
  CopyToRepeated(profile.autocorrelation, out->mutable_autocorrelation());
  CopyToRepeated(profile.residual_histogram, out->mutable_residual_histogram());
  CopyToRepeated(profile.residual_autocorrelation, out->mutable_residual_autocorrelation());
}

Profile ProfileFromProto(const v1::Profile& in) {
  return {.lowest = in.lowest(),
          .highest = in.highest(),
          .mean = in.mean(),
          .deviation = in.deviation(),
          .histogram = CopyToVector(in.histogram()),
          .autocorrelation = CopyToVector(in.autocorrelation()),
          .residual_histogram = CopyToVector(in.residual_histogram()),
          .residual_autocorrelation = CopyToVector(in.residual_autocorrelation())};
}

}  // namespace

std::string FormatModelName(std::string_view id) { return std::string(kCollection).append(id); }

std::string_view ParseModelId(std::string_view name) {
  return name.starts_with(kCollection) ? name.substr(kCollection.size()) : name;
}

v1::Method ToProto(Method method) { return EnumToProto<v1::Method>(method); }

Method FromProto(v1::Method method) {
  if (method == v1::METHOD_UNSPECIFIED) return Method::kAuto;
  return EnumFromProto(method, Method::kPaper, "method");
}

void ToProto(const System& system, v1::System* out) {
  for (const Coordinate& coordinate : system.coordinates) {
    v1::Coordinate* added = out->add_coordinates();
    added->set_name(coordinate.name);
    added->set_period(coordinate.period);
    added->set_error_column(coordinate.error_column);
  }
  for (const Covariate& covariate : system.covariates) {
    v1::Covariate* added = out->add_covariates();
    added->set_name(covariate.name);
    added->set_source(EnumToProto<v1::Covariate::Source>(covariate.source));
    added->set_period(covariate.period);
  }
  out->set_time_unit(system.time_unit);
  out->set_group(system.group);
  for (int unit : system.structure.unit) out->mutable_structure()->add_units(unit);
  for (const std::vector<int>& inputs : system.structure.inputs) {
    CopyToRepeated(inputs, out->mutable_structure()->add_inputs()->mutable_coordinates());
  }
}

System FromProto(const v1::System& in) {
  System system;
  for (const v1::Coordinate& coordinate : in.coordinates()) {
    system.coordinates.push_back(
        {coordinate.name(), coordinate.period(), coordinate.error_column()});
  }
  for (const v1::Covariate& covariate : in.covariates()) {
    const CovariateSource source =
        covariate.source() == v1::Covariate::SOURCE_UNSPECIFIED
            ? CovariateSource::kColumn
            : EnumFromProto(covariate.source(), CovariateSource::kTime, "a covariate's source");
    system.covariates.push_back({covariate.name(), source, covariate.period()});
  }
  system.time_unit = in.time_unit();
  system.group = in.group();
  system.structure.unit = CopyToVector(in.structure().units());
  for (const v1::Structure::Inputs& inputs : in.structure().inputs()) {
    system.structure.inputs.push_back(CopyToVector(inputs.coordinates()));
  }
  return system;
}

void ToProto(const FitOptions& options, v1::FitOptions* out) {
  out->set_method(ToProto(options.method));
  PaperToProto(options.paper, out->mutable_paper());
  out->set_order(options.order);
  out->set_noise_model(static_cast<v1::NoiseModel>(options.noise_model));
  if (options.exposure) out->set_exposure(*options.exposure);
  for (const auto& [coordinate, sd] : options.measurement_sds) {
    v1::MeasurementSd* added = out->add_measurement_sds();
    added->set_coordinate(coordinate);
    added->set_sd(sd);
  }
  if (!options.form.empty()) GivenFormToProto(options.form, out->mutable_form());
  if (options.column_roles) ColumnRolesToProto(*options.column_roles, out->mutable_column_roles());
}

FitOptions FromProto(const v1::FitOptions& in) {
  FitOptions options{.method = FromProto(in.method()),
                     .paper = PaperFromProto(in.paper()),
                     .order = in.order(),
                     .noise_model = static_cast<NoiseModel>(in.noise_model())};
  if (in.has_exposure()) options.exposure = in.exposure();
  for (const v1::MeasurementSd& sd : in.measurement_sds()) {
    options.measurement_sds.push_back({sd.coordinate(), sd.sd()});
  }
  options.form = GivenFormFromProto(in.form());
  if (in.has_column_roles()) options.column_roles = ColumnRolesFromProto(in.column_roles());
  return options;
}

void ToProto(const Description& description, v1::Description* out) {
  ToProto(description.system, out->mutable_system());
  ToProto(description.options, out->mutable_options());
  PaperToProto(description.paper_settings, out->mutable_paper_settings());
  out->set_rows(description.rows);
  out->set_gap_rows(description.gap_rows);
  out->set_tracks(description.tracks);
  out->set_steps(description.steps);
  out->set_long_steps(description.long_steps);
  out->set_wild_steps(description.wild_steps);
  out->set_typical_step(description.typical_step);
  out->set_duration(description.duration);
  out->set_has_standard_errors(description.has_standard_errors);
  for (const Equation& equation : description.equations) {
    EquationToProto(equation, out->add_equations());
  }
  for (const Verdict& verdict : description.verdicts) {
    v1::Verdict* added = out->add_verdicts();
    added->set_kind(EnumToProto<v1::Verdict::Kind>(verdict.kind));
    CopyToRepeated(verdict.subjects, added->mutable_subjects());
    added->set_message(verdict.message);
  }
  FormResultsToProto(description, out);
  for (const CovariateRange& range : description.covariate_ranges) {
    v1::CovariateRange* added = out->add_covariate_ranges();
    added->set_lowest(range.lowest);
    added->set_highest(range.highest);
  }
  out->set_profile_lag(description.profile_lag);
  for (const Profile& profile : description.profiles) ProfileToProto(profile, out->add_profiles());
  ToProto(description.sample, out->mutable_sample());
  if (description.solver_summary) {
    SolverSummaryToProto(*description.solver_summary, out->mutable_solver_summary());
  }
  out->set_order(description.order);
  out->set_exposure(description.exposure);
  out->set_selection(description.selection);
  if (description.groups) ToProto(*description.groups, out->mutable_groups());
  out->set_partial_rows(description.partial_rows);
}

Description FromProto(const v1::Description& in) {
  Description description;
  description.system = FromProto(in.system());
  description.options = FromProto(in.options());
  description.paper_settings = PaperFromProto(in.paper_settings());
  description.rows = in.rows();
  description.gap_rows = in.gap_rows();
  description.tracks = in.tracks();
  description.steps = in.steps();
  description.long_steps = in.long_steps();
  description.wild_steps = in.wild_steps();
  description.typical_step = in.typical_step();
  description.duration = in.duration();
  description.has_standard_errors = in.has_standard_errors();
  for (const v1::Equation& equation : in.equations()) {
    description.equations.push_back(EquationFromProto(equation));
  }
  for (const v1::Verdict& verdict : in.verdicts()) {
    description.verdicts.push_back(
        {EnumFromProto(verdict.kind(), VerdictKind::kUnchecked, "a verdict's kind"),
         CopyToVector(verdict.subjects()), verdict.message()});
  }
  FormResultsFromProto(in, description);
  for (const v1::CovariateRange& range : in.covariate_ranges()) {
    description.covariate_ranges.push_back({range.lowest(), range.highest()});
  }
  description.profile_lag = in.profile_lag();
  for (const v1::Profile& profile : in.profiles()) {
    description.profiles.push_back(ProfileFromProto(profile));
  }
  description.sample = ViewMatrix(in.sample(), "sample");
  if (in.has_solver_summary()) {
    description.solver_summary = SolverSummaryFromProto(in.solver_summary());
  }
  description.order = in.order() == 2 ? 2 : 1;
  description.exposure = in.exposure();
  description.selection = in.selection();
  if (in.has_groups()) description.groups = FromProto(in.groups());
  description.partial_rows = in.partial_rows();
  return description;
}

void ToProto(const Evaluation& evaluation, v1::EvaluateDriftResponse* out) {
  ToProto(evaluation.drift, out->mutable_drift());
  AppendFlags(evaluation.inside, out->mutable_inside());
  if (evaluation.standard_errors.cols() > 0) {
    ToProto(evaluation.standard_errors, out->mutable_standard_errors());
  }
  if (evaluation.diffusion.cols() > 0) ToProto(evaluation.diffusion, out->mutable_diffusion());
  if (evaluation.jacobians.cols() > 0) ToProto(evaluation.jacobians, out->mutable_jacobians());
  if (evaluation.diffusion_errors.cols() > 0)
    ToProto(evaluation.diffusion_errors, out->mutable_diffusion_errors());
  if (evaluation.jacobian_errors.cols() > 0)
    ToProto(evaluation.jacobian_errors, out->mutable_jacobian_errors());
}

Evaluation FromProto(const v1::EvaluateDriftResponse& in) {
  return {.drift = ViewMatrix(in.drift(), "drift"),
          .inside = {in.inside().begin(), in.inside().end()},
          .standard_errors = ViewMatrix(in.standard_errors(), "standard_errors"),
          .diffusion = ViewMatrix(in.diffusion(), "diffusion"),
          .jacobians = ViewMatrix(in.jacobians(), "jacobians"),
          .diffusion_errors = ViewMatrix(in.diffusion_errors(), "diffusion_errors"),
          .jacobian_errors = ViewMatrix(in.jacobian_errors(), "jacobian_errors")};
}

}  // namespace driftfield::wire
