// The part of convert.h for trajectories, sample paths and fixed points.
#include "proto/convert.h"
#include "proto/convert_analysis.h"
#include "proto/field_conversion.h"

namespace driftfield::wire {
namespace {

using EigenvalueMessages = google::protobuf::RepeatedPtrField<v1::FixedPoint::Eigenvalue>;

void EigenvaluesToProto(const std::vector<std::complex<double>>& values, EigenvalueMessages* out) {
  for (const std::complex<double>& value : values) {
    v1::FixedPoint::Eigenvalue* added = out->Add();
    added->set_real(value.real());
    added->set_imaginary(value.imag());
  }
}

std::vector<std::complex<double>> EigenvaluesFromProto(const EigenvalueMessages& in) {
  std::vector<std::complex<double>> values;
  for (const v1::FixedPoint::Eigenvalue& value : in)
    values.emplace_back(value.real(), value.imaginary());
  return values;
}

}  // namespace

void AppendPiece(const PathPiece& piece, v1::PathBatch* out) {
  out->add_paths(piece.path);
  out->add_lengths(piece.states.rows());
  AppendColumn(piece.times, out->mutable_times());
  AppendRows(piece.states, out->mutable_states());
  AppendFlags(piece.inside, out->mutable_inside());
}

void ForEachPiece(const v1::PathBatch& batch, const PathSink& sink) {
  const auto states = ViewMatrix(batch.states(), "states");
  const auto times = ViewColumn(batch.times(), "times");
  const std::vector<std::uint8_t> inside(batch.inside().begin(), batch.inside().end());
  const Index rows = std::min({states.rows(), std::ssize(times), std::ssize(inside)});
  Index first = 0;
  for (int i = 0; i < batch.lengths_size(); ++i) {
    const Index length = batch.lengths(i);
    if (i >= batch.paths_size() || length < 0 || length > rows - first) {
      throw Error(ErrorCode::kInternal, "the sizes in a batch of paths do not agree");
    }
    sink({batch.paths(i), times.subspan(first, length), states.middleRows(first, length),
          std::span(inside).subspan(first, length)});
    first += length;
  }
}

void ToProto(const FanPiece& piece, v1::FanBatch* out) {
  ColumnToProto(piece.times, out->mutable_times());
  ToProto(piece.mean, out->mutable_mean());
  ToProto(piece.quantiles, out->mutable_quantiles());
  ColumnToProto(piece.inside_share, out->mutable_inside_share());
}

FanPiece ViewMatrix(const v1::FanBatch& batch) {
  return {ViewColumn(batch.times(), "times"), ViewMatrix(batch.mean(), "mean"),
          ViewMatrix(batch.quantiles(), "quantiles"),
          ViewColumn(batch.inside_share(), "inside_share")};
}

void ToProto(const Scenario& scenario, v1::Scenario* out) {
  if (scenario.time) out->set_time(*scenario.time);
  for (const CovariateSeries& series : scenario.covariates) {
    v1::CovariateSeries* added = out->add_covariates();
    added->set_name(series.name);
    CopyToRepeated(series.values, added->mutable_values());
    CopyToRepeated(series.times, added->mutable_times());
  }
}

Scenario FromProto(const v1::Scenario& in) {
  Scenario scenario;
  if (in.has_time()) scenario.time = in.time();
  for (const v1::CovariateSeries& series : in.covariates()) {
    scenario.covariates.push_back(
        {series.name(), CopyToVector(series.values()), CopyToVector(series.times())});
  }
  return scenario;
}

void ToProto(const TrajectoryOptions& options, v1::TrajectoryOptions* out) {
  ToProto(options.scenario, out->mutable_scenario());
  out->set_duration(options.duration);
  out->set_step(options.step);
  CopyToRepeated(options.times, out->mutable_times());
  out->set_relative_tolerance(options.relative_tolerance);
  out->set_absolute_tolerance(options.absolute_tolerance);
  out->set_max_steps(options.max_steps);
}

TrajectoryOptions FromProto(const v1::TrajectoryOptions& in) {
  TrajectoryOptions options;
  options.scenario = FromProto(in.scenario());
  options.duration = in.duration();
  options.step = in.step();
  options.times = CopyToVector(in.times());
  if (in.has_relative_tolerance()) options.relative_tolerance = in.relative_tolerance();
  options.absolute_tolerance = in.absolute_tolerance();
  if (in.has_max_steps()) options.max_steps = in.max_steps();
  return options;
}

void ToProto(const std::vector<TrajectorySummary>& summaries, v1::TrajectorySummaries* out) {
  for (const TrajectorySummary& summary : summaries) {
    v1::TrajectorySummary* added = out->add_summaries();
    added->set_reason(EnumToProto<v1::TrajectorySummary::StopReason>(summary.reason));
    added->set_end_time(summary.end_time);
    added->set_steps(summary.steps);
    added->set_rejected_steps(summary.rejected_steps);
    added->set_evaluations(summary.evaluations);
    added->set_outside_share(summary.outside_share);
    added->set_stiff(summary.stiff);
  }
}

std::vector<TrajectorySummary> FromProto(const v1::TrajectorySummaries& in) {
  std::vector<TrajectorySummary> summaries;
  for (const v1::TrajectorySummary& summary : in.summaries()) {
    summaries.push_back(
        {.reason = EnumFromProto(summary.reason(), StopReason::kStepTooSmall, "a stop's reason"),
         .end_time = summary.end_time(),
         .steps = summary.steps(),
         .rejected_steps = summary.rejected_steps(),
         .evaluations = summary.evaluations(),
         .outside_share = summary.outside_share(),
         .stiff = summary.stiff()});
  }
  return summaries;
}

void ToProto(const SimulationOptions& options, v1::SimulationOptions* out) {
  ToProto(options.scenario, out->mutable_scenario());
  out->set_duration(options.duration);
  out->set_step(options.step);
  out->set_paths(options.paths);
  out->set_seed(options.seed);
  out->set_inner_step(options.inner_step);
  out->set_exclude_fit_error(options.exclude_fit_error);
  out->set_max_steps(options.max_steps);
}

SimulationOptions FromProto(const v1::SimulationOptions& in) {
  SimulationOptions options;
  options.scenario = FromProto(in.scenario());
  options.duration = in.duration();
  options.step = in.step();
  if (in.has_paths()) options.paths = in.paths();
  options.seed = in.seed();
  options.inner_step = in.inner_step();
  options.exclude_fit_error = in.exclude_fit_error();
  if (in.has_max_steps()) options.max_steps = in.max_steps();
  return options;
}

void ToProto(const SimulationSummary& summary, v1::SimulationSummary* out) {
  out->set_inner_step(summary.inner_step);
  out->set_steps(summary.steps);
  out->set_outside_share(summary.outside_share);
  out->set_fit_error(EnumToProto<v1::FitError>(summary.fit_error));
}

SimulationSummary FromProto(const v1::SimulationSummary& in) {
  return {.inner_step = in.inner_step(),
          .steps = in.steps(),
          .outside_share = in.outside_share(),
          .fit_error = FromProto(in.fit_error())};
}

void ToProto(const Region& region, v1::Region* out) {
  CopyToRepeated(region.lower, out->mutable_lower());
  CopyToRepeated(region.upper, out->mutable_upper());
}

Region FromProto(const v1::Region& in) { return {ToVector(in.lower()), ToVector(in.upper())}; }

void ToProto(const Passage& passage, v1::Passage* out) {
  ColumnToProto(passage.times, out->mutable_times());
  out->set_arrived(passage.arrived);
  out->set_mean(passage.mean);
  out->set_standard_error(passage.standard_error);
  out->set_median(passage.median);
  out->set_monte_carlo_error(passage.monte_carlo_error);
  CopyToRepeated(passage.mean_interval, out->mutable_mean_interval());
}

Passage FromProto(const v1::Passage& in) {
  const auto get_interval_end = [&](int i) {
    return i < in.mean_interval_size() ? in.mean_interval(i) : NAN;
  };
  return {.times = CopyToVector(ViewColumn(in.times(), "times")),
          .arrived = in.arrived(),
          .mean = in.mean(),
          .standard_error = in.standard_error(),
          .median = in.median(),
          .monte_carlo_error = in.monte_carlo_error(),
          .mean_interval = {get_interval_end(0), get_interval_end(1)}};
}

void ToProto(const FixedPointOptions& options, v1::FindFixedPointsRequest* out) {
  ToProto(options.scenario, out->mutable_scenario());
  out->set_scan(options.scan);
  CopyToRepeated(options.scan_values, out->mutable_scan_values());
}

FixedPointOptions FromProto(const v1::FindFixedPointsRequest& in) {
  return {FromProto(in.scenario()), in.scan(), CopyToVector(in.scan_values())};
}

void ToProto(const std::vector<FixedPoint>& points, v1::FindFixedPointsResponse* out) {
  for (const FixedPoint& point : points) {
    v1::FixedPoint* added = out->add_fixed_points();
    CopyToRepeated(point.position, added->mutable_position());
    CopyToRepeated(point.standard_error, added->mutable_standard_error());
    EigenvaluesToProto(point.eigenvalues, added->mutable_eigenvalues());
    EigenvaluesToProto(point.eigenvalue_errors, added->mutable_eigenvalue_errors());
    ToProto(point.period_estimate, added->mutable_period_estimate());
    ToProto(point.relaxation_time, added->mutable_relaxation_time());
    added->set_stability(EnumToProto<v1::FixedPoint::Stability>(point.stability));
    added->set_spiral(point.spiral);
    added->set_period(point.period);
    added->set_evidence(EnumToProto<v1::FixedPoint::Evidence>(point.evidence));
    CopyToRepeated(point.covariates, added->mutable_covariates());
    added->set_restoring_rate(point.restoring_rate);
    added->set_restoring_rate_low(point.restoring_rate_low);
    added->set_restoring_rate_high(point.restoring_rate_high);
  }
}

std::vector<FixedPoint> FromProto(const v1::FindFixedPointsResponse& response) {
  std::vector<FixedPoint> points;
  for (const v1::FixedPoint& in : response.fixed_points()) {
    FixedPoint& point = points.emplace_back();
    point.position = ToVector(in.position());
    point.standard_error = ToVector(in.standard_error());
    point.eigenvalues = EigenvaluesFromProto(in.eigenvalues());
    point.eigenvalue_errors = EigenvaluesFromProto(in.eigenvalue_errors());
    if (in.has_period_estimate()) point.period_estimate = FromProto(in.period_estimate());
    if (in.has_relaxation_time()) point.relaxation_time = FromProto(in.relaxation_time());
    point.stability = EnumFromProto(in.stability(), Stability::kSaddle, "stability");
    point.spiral = in.spiral();
    point.period = in.period();
    point.evidence = EnumFromProto(in.evidence(), Evidence::kUnknown, "evidence");
    point.covariates = ToVector(in.covariates());
    point.restoring_rate = in.restoring_rate();
    point.restoring_rate_low = in.restoring_rate_low();
    point.restoring_rate_high = in.restoring_rate_high();
  }
  return points;
}

}  // namespace driftfield::wire
