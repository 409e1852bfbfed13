#include "core/estimation/state_space/sensitivities.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/basis/term_list.h"
#include "core/filtering/sensitivity_step.h"
#include "core/numerics/columns.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

constexpr Index kRowsPerSlab = 256;  // Lanes x ticks whose terms are evaluated together.

// Of an input's scale. Over a narrower spread, a term's mean is its central value.
constexpr double kMinRelativeSpread = 0.05;

// The columns of the covariance's factor along which the terms are averaged.
std::vector<Index> FindWideDirections(const InputMap& input_map, const FilterRun& run,
                                      Index tick_count) {
  const Index r = run.spreads[0].rows;
  std::vector<Index> directions;
  for (Index k = 0; k < r; ++k) {
    const double threshold = kMinRelativeSpread * std::abs(input_map.inputs[k].scale);
    Index wide_count = 0;
    for (Index tick = 0; tick < tick_count; ++tick)
      wide_count += (run.spreads[tick](k, k) > threshold).count();
    if (5 * wide_count > tick_count * run.spreads[0].lane_count) directions.push_back(k);
  }
  return directions;
}

// The terms' means over the sigma points of `count` ticks: one row a lane, tick after tick.
// Kernel terms come last and take their central value, being costly and wider than the spread.
Matrix AverageTerms(const StateSpaceIterate& iterate, const std::vector<Term>& terms,
                    const FilterRun& run, const std::vector<Index>& directions, Index first,
                    Index count) {
  const Index lanes = run.midpoints[0].lane_count;
  const std::vector<Term> averaged_terms(
      terms.begin(), std::ranges::find(terms, Term::Kind::kKernels, &Term::kind));
  Matrix inputs(lanes * count, run.midpoints[0].rows);
  const auto evaluate = [&](const std::vector<Term>& list, Index direction, double radius) {
    for (Index j = 0; j < inputs.cols(); ++j) {
      for (Index t = 0; t < count; ++t) {
        auto values = inputs.col(j).segment(t * lanes, lanes).array();
        values = run.midpoints[first + t](j);
        // The later inputs are covariates, which have no spread.
        if (j < run.spreads[0].rows) values += radius * run.spreads[first + t](j, direction);
      }
    }
    return EvaluateBasis(list, iterate.ComputeFeatures(inputs));
  };
  Matrix values = evaluate(terms, 0, 0);
  auto means = values.leftCols(CountColumns(averaged_terms));
  double factor = 1 - 2 * kSigmaWeight * static_cast<double>(directions.size());
  for (const Index direction : directions) {
    const Matrix above = evaluate(averaged_terms, direction, kSigmaRadius);
    const Matrix below = evaluate(averaged_terms, direction, -kSigmaRadius);
    const Addend addends[] = {{std::exchange(factor, 1), means.data()},
                              {kSigmaWeight, above.data()},
                              {kSigmaWeight, below.data()}};
    SumColumns(addends, means.data(), means.size());
  }
  return values;
}

}  // namespace

Matrix ComputeSensitivityGram(const StateSpaceIterate& iterate, const StateLayout& layout,
                              const LaneGroup& group, const FilterRun& run,
                              const BatchArray& weights, const Matrix& extra_columns) {
  const Index lanes = group.lane_count;
  const Index d = layout.coordinate_count;
  const Index p = iterate.ComputeOffsets().back();
  // Outputs share most of their terms.
  std::vector<Term> terms;
  for (const OutputIterate& output : iterate.outputs) AddMissingTerms(output.drift.terms, terms);
  std::stable_partition(terms.begin(), terms.end(),
                        [](const Term& term) { return term.kind != Term::Kind::kKernels; });
  std::vector<std::vector<Index>> term_columns;
  for (const OutputIterate& output : iterate.outputs)
    term_columns.push_back(FindColumns(output.drift.terms, terms));
  const std::vector<Index> directions =
      FindWideDirections(iterate.input_map, run, group.tick_count);

  BatchArray sensitivities(lanes, layout.size(), 1, p);
  sensitivities.storage().setZero();
  const Index slab_ticks = std::max<Index>(kRowsPerSlab / lanes, 1);
  Matrix design(lanes * d * slab_ticks, p + extra_columns.cols());
  Matrix gram = Matrix::Zero(design.cols(), design.cols());
  std::vector<DriftColumn> columns;
  std::vector<double*> outputs(d);
  for (Index first = 0; first < group.tick_count; first += slab_ticks) {
    const Index count = std::min(slab_ticks, group.tick_count - first);
    const Matrix values = AverageTerms(iterate, terms, run, directions, first, count);
    columns.clear();
    for (Index i = 0; i < d; ++i) {
      for (const Index column : term_columns[i]) columns.push_back({i, &values(0, column)});
    }
    Index slot = 0;  // Batches of `design` in use.
    for (Index tick = first; tick < first + count; ++tick) {
      for (Index j = 0; j < d; ++j) {
        outputs[j] = nullptr;
        if (group.value_numbers[tick](j).maxCoeff() == 0) continue;
        outputs[j] = &design(slot * lanes, 0);
        design.block(slot++ * lanes, p, lanes, extra_columns.cols()) =
            extra_columns.middleRows((tick * d + j) * lanes, lanes);
      }
      AdvanceSensitivities(layout, run, columns,
                           {tick, (tick - first) * lanes, weights[tick], outputs, design.rows()},
                           sensitivities);
    }
    gram += ComputeGram(design.topRows(slot * lanes));
  }
  return gram;
}

}  // namespace driftfield
