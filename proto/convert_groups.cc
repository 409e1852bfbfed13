#include "proto/convert_groups.h"

#include "core/errors.h"
#include "proto/convert.h"

namespace driftfield::wire {

void ToProto(const GroupAnalysis& analysis, v1::GroupAnalysis* out) {
  out->mutable_test()->set_drift_p_value(analysis.test.drift_p_value);
  out->mutable_test()->set_diffusion_p_value(analysis.test.diffusion_p_value);
  out->mutable_test()->set_has_replicates(analysis.test.has_replicates);
  for (const Group& group : analysis.groups) {
    v1::Group* added = out->add_groups();
    added->set_label(group.label);
    added->set_tracks(group.tracks);
    added->set_steps(group.steps);
  }
  for (const GroupTerm& term : analysis.terms) {
    v1::GroupTerm* added = out->add_terms();
    added->set_coordinate(term.coordinate);
    added->set_term(term.term);
  }
  for (const GroupDifference& difference : analysis.differences) {
    v1::GroupDifference* added = out->add_differences();
    added->set_first(difference.first);
    added->set_second(difference.second);
    added->set_coordinate(difference.coordinate);
    added->set_term(difference.term);
    added->set_value(difference.value);
    added->set_low(difference.low);
    added->set_high(difference.high);
  }
  for (const GroupVariation& variation : analysis.variations) {
    v1::GroupVariation* added = out->add_variations();
    added->set_coordinate(variation.coordinate);
    added->set_drift_between_groups(variation.drift_between_groups);
    added->set_drift_between_tracks(variation.drift_between_tracks);
    added->set_log_diffusion_between_groups(variation.log_diffusion_between_groups);
    added->set_log_diffusion_between_tracks(variation.log_diffusion_between_tracks);
  }
  ToProto(analysis.departures, out->mutable_departures());
  ToProto(analysis.standard_errors, out->mutable_standard_errors());
}

GroupAnalysis FromProto(const v1::GroupAnalysis& in) {
  const v1::GroupTest& test = in.test();
  GroupAnalysis analysis{
      .test = {test.drift_p_value(), test.diffusion_p_value(), test.has_replicates()},
      .departures = ViewMatrix(in.departures(), "departures"),
      .standard_errors = ViewMatrix(in.standard_errors(), "standard_errors")};
  for (const Rows* values : {&analysis.departures, &analysis.standard_errors}) {
    if (values->rows() == in.groups_size() && values->cols() == in.terms_size()) continue;
    throw InvalidArgument("the departures are {} x {}, but there are {} groups and {} terms",
                          values->rows(), values->cols(), in.groups_size(), in.terms_size());
  }
  for (const v1::Group& group : in.groups()) {
    analysis.groups.push_back({group.label(), group.tracks(), group.steps()});
  }
  for (const v1::GroupTerm& term : in.terms()) {
    analysis.terms.push_back({term.coordinate(), term.term()});
  }
  for (const v1::GroupDifference& difference : in.differences()) {
    analysis.differences.push_back({difference.first(), difference.second(),
                                    difference.coordinate(), difference.term(), difference.value(),
                                    difference.low(), difference.high()});
  }
  for (const v1::GroupVariation& variation : in.variations()) {
    analysis.variations.push_back(
        {variation.coordinate(), variation.drift_between_groups(), variation.drift_between_tracks(),
         variation.log_diffusion_between_groups(), variation.log_diffusion_between_tracks()});
  }
  return analysis;
}

}  // namespace driftfield::wire
