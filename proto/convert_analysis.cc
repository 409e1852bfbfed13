#include "proto/convert_analysis.h"

#include "proto/field_conversion.h"

namespace driftfield::wire {
namespace {

static_assert(EnumToProto<v1::FitError>(FitError::kComplete) == v1::FitError_MAX);
static_assert(EnumToProto<v1::StationarySummary::Method>(StationaryMethod::kSimulation) ==
              v1::StationarySummary::Method_MAX);
static_assert(EnumToProto<v1::MarkovStatistic::Moment>(MarkovStatistic::Moment::kSpread) ==
              v1::MarkovStatistic::Moment_MAX);

void StationarySummaryToProto(const StationarySummary& summary, v1::StationarySummary* out) {
  out->set_method(EnumToProto<v1::StationarySummary::Method>(summary.method));
  out->set_fit_error(EnumToProto<v1::FitError>(summary.fit_error));
  out->set_outside_share(summary.outside_share);
  CopyToRepeated(summary.notes, out->mutable_notes());
}

StationarySummary StationarySummaryFromProto(const v1::StationarySummary& in) {
  return {EnumFromProto(in.method(), StationaryMethod::kSimulation, "method"),
          FromProto(in.fit_error()), in.outside_share(), CopyToVector(in.notes())};
}

Vector CopyColumn(const v1::Matrix& matrix, std::string_view field) {
  const std::span<const double> values = ViewColumn(matrix, field);
  return Vector::Map(values.data(), std::ssize(values));
}

}  // namespace

void ToProto(const IntervalEstimate& estimate, v1::IntervalEstimate* out) {
  out->set_value(estimate.value);
  out->set_standard_error(estimate.standard_error);
  out->set_low(estimate.low);
  out->set_high(estimate.high);
}

IntervalEstimate FromProto(const v1::IntervalEstimate& in) {
  return {in.value(), in.standard_error(), in.low(), in.high()};
}

FitError FromProto(v1::FitError fit_error) {
  if (fit_error == v1::FIT_ERROR_UNSPECIFIED) return FitError::kNone;
  return EnumFromProto(fit_error, FitError::kComplete, "fit_error");
}

void ToProto(const LandscapeOptions& options, v1::ComputeLandscapeRequest* out) {
  CopyToRepeated(options.coordinates, out->mutable_coordinates());
  out->set_skip_errors(options.skip_errors);
  out->set_seed(options.seed);
  ToProto(options.scenario, out->mutable_scenario());
}

LandscapeOptions FromProto(const v1::ComputeLandscapeRequest& in) {
  return {CopyToVector(in.coordinates()), in.skip_errors(), in.seed(), FromProto(in.scenario())};
}

void ToProto(const Landscape& landscape, v1::ComputeLandscapeResponse* out) {
  CopyToRepeated(landscape.coordinates, out->mutable_coordinates());
  ToProto(Rows(landscape.density), out->mutable_density());
  ToProto(Rows(landscape.potential), out->mutable_potential());
  ToProto(Rows(landscape.potential_standard_error), out->mutable_potential_standard_error());
  ToProto(landscape.current, out->mutable_current());
  AppendFlags(landscape.inside, out->mutable_inside());
  for (const MetastableState& state : landscape.states) {
    v1::MetastableState* added = out->add_states();
    CopyToRepeated(state.position, added->mutable_position());
    CopyToRepeated(state.standard_error, added->mutable_standard_error());
    ToProto(state.occupancy, added->mutable_occupancy());
    ToProto(state.barrier, added->mutable_barrier());
    ToProto(state.dwell_time, added->mutable_dwell_time());
    added->set_established(state.established);
  }
  for (const Transition& transition : landscape.transitions) {
    v1::Transition* added = out->add_transitions();
    added->set_source(transition.source);
    added->set_target(transition.target);
    ToProto(transition.rate, added->mutable_rate());
  }
  out->set_differs_from_fixed_points(landscape.differs_from_fixed_points);
  StationarySummaryToProto(landscape.summary, out->mutable_summary());
}

Landscape FromProto(const v1::ComputeLandscapeResponse& in) {
  Landscape landscape{.coordinates = CopyToVector(in.coordinates()),
                      .density = CopyColumn(in.density(), "density"),
                      .potential = CopyColumn(in.potential(), "potential"),
                      .potential_standard_error =
                          CopyColumn(in.potential_standard_error(), "potential_standard_error"),
                      .current = ViewMatrix(in.current(), "current"),
                      .inside = {in.inside().begin(), in.inside().end()},
                      .differs_from_fixed_points = in.differs_from_fixed_points(),
                      .summary = StationarySummaryFromProto(in.summary())};
  for (const v1::MetastableState& state : in.states()) {
    landscape.states.push_back({ToVector(state.position()), ToVector(state.standard_error()),
                                FromProto(state.occupancy()), FromProto(state.barrier()),
                                FromProto(state.dwell_time()), state.established()});
  }
  for (const v1::Transition& each : in.transitions())
    landscape.transitions.push_back({each.source(), each.target(), FromProto(each.rate())});
  return landscape;
}

void ToProto(const EntropyProduction& production, v1::ComputeEntropyProductionResponse* out) {
  ToProto(production.rate, out->mutable_rate());
  out->set_p_value(production.p_value);
  StationarySummaryToProto(production.summary, out->mutable_summary());
}

EntropyProduction FromProto(const v1::ComputeEntropyProductionResponse& in) {
  return {FromProto(in.rate()), in.p_value(), StationarySummaryFromProto(in.summary())};
}

void ToProto(const MarkovTest& test, v1::TestMarkovPropertyResponse* out) {
  for (const MarkovStatistic& statistic : test.statistics) {
    v1::MarkovStatistic* added = out->add_statistics();
    added->set_coordinate(statistic.coordinate);
    added->set_lag(statistic.lag);
    added->set_moment(EnumToProto<v1::MarkovStatistic::Moment>(statistic.moment));
    added->set_observed(statistic.observed);
    added->set_expected(statistic.expected);
    added->set_sd(statistic.sd);
    added->set_p_value(statistic.p_value);
  }
  out->set_p_value(test.p_value);
  out->set_row_count(test.row_count);
}

MarkovTest FromProto(const v1::TestMarkovPropertyResponse& in) {
  MarkovTest test{.p_value = in.p_value(), .row_count = in.row_count()};
  for (const v1::MarkovStatistic& each : in.statistics()) {
    test.statistics.push_back(
        {each.coordinate(), each.lag(),
         EnumFromProto(each.moment(), MarkovStatistic::Moment::kSpread, "moment"), each.observed(),
         each.expected(), each.sd(), each.p_value()});
  }
  return test;
}

}  // namespace driftfield::wire
