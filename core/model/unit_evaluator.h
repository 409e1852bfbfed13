// The part of a FieldEvaluator that evaluates one unit, one tile at a time.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/model/diffusion_matrix.h"
#include "core/model/field_evaluator.h"
#include "core/model/support_locator.h"
#include "core/numerics/gaussian.h"

namespace driftfield {

class FieldEvaluator::UnitEvaluator {
 public:
  static constexpr Index kTileRows = 256;

  explicit UnitEvaluator(const Unit& unit)
      : unit_(unit),
        support_(unit.support),
        map_(MakeCoveredMap(unit)),
        input_feature_count_(unit.input_map.feature_count()),
        has_support_(support_.centres.cols() > 0) {
    for (Index output = 0; output < unit.drift.output_count(); ++output) {
      OwnIndices own{FindOwnColumn(unit, output), 0};
      for (Index k = 0; k < own.column; ++k) own.feature += map_.inputs[k].periodic ? 2 : 1;
      own_indices_.push_back(own);
    }
  }

  // Loads each tile of the states in turn, and calls `visit` on it.
  template <class Visit>
  void ForEachTile(const MatrixView& states, const Visit& visit) {
    const Index sites = std::ssize(unit_.sites);
    for (Index row = 0; row < states.rows(); row += kTileRows) {
      const Index rows = std::min(kTileRows, states.rows() - row);
      const Index sites_per_tile = kTileRows / rows;
      for (Index site = 0; site < sites; site += sites_per_tile) {
        tile_ = {row, rows, site, std::min(sites_per_tile, sites - site)};
        Reserve(tile_.size());
        GatherSites(unit_, states.middleRows(row, rows), site, tile_.sites, GetTileRows(values_));
        visit();
      }
    }
  }

  // Computes the features and their location in the support. It must precede each method below.
  void LocateTile(bool classify_inside) {
    map_.Apply(GetTileRows(values_), GetTileRows(features_));
    has_rows_beyond_level_ =
        has_support_ &&
        locator_.Locate(GetTileRows(features_).leftCols(support_.centres.rows()),
                        classify_inside ? support_.inside_level : 1, GetTileRows(location_));
  }

  // A site beyond the margin counts as `site_count`, which puts the state outside.
  void CountOutsideSites(std::vector<Index>& outside_site_counts, Index site_count) const {
    for (Index i = 0; has_rows_beyond_level_ && i < tile_.size(); ++i) {
      const double level = location_(i, Location::kLevel);
      if (level <= support_.inside_level) continue;
      outside_site_counts[tile_.first_row + i % tile_.rows] += level > 1 ? site_count : 1;
    }
  }

  void ComputeDrift() {
    unit_.drift.Evaluate(GetTileRows(features_).leftCols(input_feature_count_),
                         GetTileRows(results_));
    Blend(
        [&](Index row, Index output) { return ComputeRestoringForce(row, own_indices_[output]); });
  }

  void ComputeDiffusion() {
    auto results = GetTileRows(results_);
    const auto features = GetTileRows(features_).leftCols(input_feature_count_);
    if (unit_.diffusion_matrix) {
      results = EvaluateLogDiagonal(*unit_.diffusion_matrix, features);
    } else {
      unit_.log_diffusion.Evaluate(features, results);
    }
    for (Index output = 0; has_support_ && output < results.cols(); ++output) {
      results.col(output) = results.col(output).cwiseMin(support_.max_log_diffusion[output]);
    }
    Blend([&](Index, Index output) { return support_.far_log_diffusion[output]; });
    ExpInPlace(results);
  }

  // A convex combination of correlation matrices is one too.
  void ComputeCorrelations(const Matrix& far_correlation, MatrixSpan& out) {
    auto correlations = out.middleRows(tile_.first_row, tile_.rows);
    correlations = driftfield::EvaluateCorrelations(
        *unit_.diffusion_matrix, GetTileRows(features_).leftCols(input_feature_count_));
    for (Index row = 0; has_rows_beyond_level_ && row < tile_.rows; ++row) {
      correlations.row(row) += std::min(location_(row, Location::kWeight), 1.0) *
                               (far_correlation.reshaped().transpose() - correlations.row(row));
    }
  }

  void ComputeWeights() {
    GetTileRows(results_).setZero();
    Blend([](Index, Index) { return 1.0; });
  }

  void Scatter(MatrixSpan& out) const {
    for (Index output = 0; output < results_.cols(); ++output) {
      const double* in = results_.col(output).data();
      for (Index s = 0; s < tile_.sites; ++s) {
        double* destination =
            &out(tile_.first_row, unit_.sites[tile_.first_site + s].outputs[output]);
        if (tile_.rows == 1) {
          *destination = in[s];
        } else {
          std::copy_n(in + s * tile_.rows, tile_.rows, destination);
        }
      }
    }
  }

  // Central differences by each covered column. Calls `visit(first row, output coordinate, input
  // coordinate, column, derivatives)` for each site and output.
  template <class Visit>
  void Differentiate(const Visit& visit) {
    const Index n = tile_.size();
    if (slopes_.rows() < n) {
      slopes_.resize(values_.rows(), results_.cols());
      saved_.resize(values_.rows(), 3);
    }
    auto centre = saved_.col(0).head(n).array();
    auto step = saved_.col(1).head(n).array();
    auto span = saved_.col(2).head(n).array();
    for (Index k = 0; k < values_.cols() - support_.covariate_count; ++k) {
      auto column = values_.col(k).head(n).array();
      centre = column;
      step = (1e-12 * centre.abs()).max(1e-5 * std::abs(map_.inputs[k].scale));
      column = centre + step;
      span = column;
      LocateTile(false);
      ComputeDrift();
      GetTileRows(slopes_) = GetTileRows(results_);
      column = centre - step;
      span -= column;
      LocateTile(false);
      ComputeDrift();
      column = centre;
      for (Index output = 0; output < results_.cols(); ++output) {
        auto slope = slopes_.col(output).head(n);
        slope = (slope - results_.col(output).head(n)).array() / span;
        for (Index s = 0; s < tile_.sites; ++s) {
          const Index site = tile_.first_site + s;
          visit(tile_.first_row, unit_.sites[site].outputs[output],
                GetCoveredCoordinate(unit_, site, k), k, slope.segment(s * tile_.rows, tile_.rows));
        }
      }
    }
  }

  void FillScales(Vector& scales) const {
    for (Index output = 0; output < std::ssize(own_indices_); ++output) {
      if (own_indices_[output].column < 0) continue;
      const double scale = std::abs(map_.inputs[own_indices_[output].column].scale);
      for (const Site& site : unit_.sites) scales[site.outputs[output]] = scale;
    }
  }

 private:
  // A range of rows at a range of sites. Row r of site s is row s * rows + r of the scratch space.
  struct Tile {
    Index first_row;
    Index rows;
    Index first_site;
    Index sites;

    Index size() const { return rows * sites; }
  };

  // The index of an output's own coordinate among the values, and among the features.
  struct OwnIndices {
    Index column;
    Index feature;
  };

  Eigen::Block<Matrix> GetTileRows(Matrix& scratch) const { return scratch.topRows(tile_.size()); }

  void Reserve(Index rows) {
    if (rows <= values_.rows()) return;
    values_.resize(rows, std::ssize(map_.inputs));
    features_.resize(rows, map_.feature_count());
    location_.resize(rows, Location::kTarget + map_.feature_count());
    results_.resize(rows, std::ssize(own_indices_));
  }

  double ComputeRestoringForce(Index row, const OwnIndices& own) const {
    const InputScale& input = map_.inputs[own.column];
    const double target = location_(row, Location::kTarget + own.feature);
    if (!input.periodic) {
      return support_.restoring_rate *
             (input.origin + input.scale * target - values_(row, own.column));
    }
    const double target_sine = location_(row, Location::kTarget + own.feature + 1);
    return support_.restoring_rate * input.scale *
           (target_sine * features_(row, own.feature) - target * features_(row, own.feature + 1));
  }

  template <class FarValue>
  void Blend(const FarValue& far_value) {
    for (Index row = 0; has_rows_beyond_level_ && row < tile_.size(); ++row) {
      const double weight = location_(row, Location::kWeight);
      if (weight == 0) continue;
      for (Index output = 0; output < results_.cols(); ++output) {
        // Far from the data, the estimate may have overflowed.
        double& result = results_(row, output);
        result = weight >= 1 ? far_value(row, output)
                             : (1 - weight) * result + weight * far_value(row, output);
      }
    }
  }

  const Unit& unit_;
  const Support& support_;
  InputMap map_;
  Index input_feature_count_;
  bool has_support_;
  std::vector<OwnIndices> own_indices_;

  Tile tile_{};
  Locator locator_{support_};
  bool has_rows_beyond_level_ = false;
  Matrix values_, features_, location_, results_, slopes_, saved_;
};

}  // namespace driftfield
