#include "core/estimation/groups/track_departures.h"

#include <algorithm>
#include <functional>

#include "core/basis/term_list.h"
#include "core/estimation/groups/mixed_model.h"
#include "core/regression/prior.h"

namespace driftfield {
namespace {

// With more features, only the linear terms that the shared drift has, and the coordinate's own.
constexpr Index kMaxFullyCoupledFeatures = 4;

Index CountLeadingFeatures(const Unit& unit, Index input_count) {
  const auto first = unit.input_map.inputs.begin();
  return InputMap{{first, first + input_count}}.feature_count();
}

// Whether all features of a polynomial term are in [first, end).
bool ReadsOnly(const Term& term, Index first, Index end) {
  const auto is_in_range = [&](int feature) {
    return feature == kNoFeature || (feature >= first && feature < end);
  };
  return std::ranges::all_of(term.monomial, is_in_range) &&
         std::ranges::all_of(term.subset, is_in_range);
}

std::vector<Term> SelectDepartureTerms(const Unit& unit, Index output,
                                       const CandidateModels& candidates) {
  const std::optional<int> self_input = FindSelfInputIndex(unit, output);
  const auto is_own = [&](const Term& term) {
    return IsConstant(term) ||
           (self_input && ReadsOnly(term, CountLeadingFeatures(unit, *self_input),
                                    CountLeadingFeatures(unit, *self_input + 1)));
  };
  std::vector<Term> selected;
  for (const ActiveTerm& active : candidates.models.front())
    selected.push_back(candidates.terms[active.term]);
  // A cubic in the coordinate stands for terms that are not polynomials.
  const int own_degree = std::ranges::all_of(selected, IsPolynomial) ? 1 : 3;
  std::erase_if(selected, std::not_fn(IsPolynomial));

  std::vector<Term> terms;
  for (const Term& term : Prior(unit.input_map).MakeBaseTerms()) {
    if (!IsPolynomial(term)) continue;
    if (is_own(term) ? GetPolynomialDegree(term) <= own_degree
                     : IsLinear(term) && unit.input_map.feature_count() <= kMaxFullyCoupledFeatures)
      terms.push_back(term);
  }
  AddMissingTerms(selected, terms);
  AddDivisors(terms);
  // Dropping the highest degrees first keeps every divisor.
  std::ranges::stable_sort(terms, {}, [&](const Term& term) {
    return std::pair(GetPolynomialDegree(term), !is_own(term));
  });
  while (CountColumns(terms) > kMaxDepartureColumns) terms.pop_back();
  return terms;
}

}  // namespace

std::vector<DepartureBasis> SelectDepartureBases(const SdeIterate& iterate,
                                                 const std::vector<TrackMotion>& motions) {
  std::vector<DepartureBasis> bases(motions.size());
  for (std::size_t u = 0; u < iterate.units.size(); ++u) {
    const Unit& unit = iterate.units[u];
    for (Index k = 0; k < unit.drift.output_count(); ++k) {
      const CandidateModels& candidates = iterate.estimator_state.units[u].drift[k].candidates;
      const int coordinate = unit.sites.front().outputs[k];
      bases[coordinate] = {u, k,
                           motions[coordinate] == TrackMotion::kFreeDiffusion
                               ? std::vector{MakeMonomialTerm(kConstant)}
                               : SelectDepartureTerms(unit, k, candidates)};
    }
  }
  return bases;
}

Matrix TrackDepartures::EvaluateColumns(Index coordinate, MatrixView points) const {
  const DepartureBasis& basis = bases[coordinate];
  return EvaluateBasis(
      basis.terms, iterate.ComputeFeatures(basis.unit, iterate.units[basis.unit].sites, points));
}

Matrix TrackDepartures::EvaluateDrift(const std::vector<TrackGroups::Run>& runs,
                                      MatrixView points) const {
  Matrix drift(points.rows(), std::ssize(bases));
  for (Index i = 0; i < drift.cols(); ++i) {
    const Matrix columns = EvaluateColumns(i, points);
    for (const auto& [track, first_row, row_count, starts_track] : runs) {
      drift.col(i).segment(first_row, row_count).noalias() =
          columns.middleRows(first_row, row_count) * coefficients[i].row(track).transpose();
    }
  }
  return drift;
}

std::shared_ptr<const Chunk> DepartureDataset::chunk(Index index) const {
  const auto chunk = std::make_shared<Chunk>(*source_.chunk(index));
  const std::vector<TrackGroups::Run>& runs = groups_.runs(index);
  Matrix scales(chunk->states.rows(), departures_.log_diffusions.cols());
  for (const auto& [track, first_row, row_count, starts_track] : runs) {
    scales.middleRows(first_row, row_count).rowwise() =
        departures_.log_diffusions.row(track).array().exp().matrix().eval();
  }
  chunk->departures = {[&runs, &departures = departures_](MatrixView points) {
                         return departures.EvaluateDrift(runs, points);
                       },
                       std::move(scales)};
  return chunk;
}

}  // namespace driftfield
