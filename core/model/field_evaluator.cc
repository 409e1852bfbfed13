#include "core/model/field_evaluator.h"

#include <algorithm>

#include "core/data/covariates.h"
#include "core/errors.h"
#include "core/model/unit_evaluator.h"

namespace driftfield {
namespace {

constexpr Index kEvaluationBlockValues = 1 << 15;

// A state is inside if at most 1 site in this many is in the margin of its support: among many
// sites, a few are always in a rare state.
constexpr Index kSitesPerOutsideSite = 20;

bool IsConstantField(const Field& field) {
  for (Index i = 0; i < std::ssize(field.monomials); ++i) {
    if (field.monomials[i][0] != kNoFeature && !field.coefficients.row(i).isZero(0)) return false;
  }
  return field.IsPolynomial();
}

}  // namespace

FieldEvaluator::FieldEvaluator(const ModelData& model)
    : model_(model), dimension_(model.description.system.dimension()) {
  units_.reserve(model.units.size());
  for (const Unit& unit : model.units) {
    units_.emplace_back(unit);
    site_count_ += std::ssize(unit.sites);
  }
}

FieldEvaluator::FieldEvaluator(FieldEvaluator&&) noexcept = default;
FieldEvaluator::~FieldEvaluator() = default;

Index FieldEvaluator::block_rows() const {
  return std::clamp<Index>(kEvaluationBlockValues / dimension_, 1, UnitEvaluator::kTileRows);
}

// The estimate is extrapolated over one more width of a covariate's range, and is constant beyond.
MatrixView FieldEvaluator::CompletePoints(const MatrixView& states) {
  const System& system = model_.description.system;
  const Index count = std::ssize(system.covariates);
  if (count == 0) return states;
  points_.resize(states.rows(), dimension_ + count);
  points_.leftCols(states.cols()) = states;
  if (states.cols() == dimension_) {
    if (covariates_.size() == 0) {
      throw FailedPrecondition("this query needs a model without covariates, but this one has {}",
                               DescribeCovariates(system));
    }
    points_.rightCols(count) = covariates_.replicate(states.rows() / covariates_.rows(), 1);
  }
  for (Index k = 0; k < count; ++k) {
    if (system.covariates[k].period > 0) continue;
    const auto [lowest, highest] = model_.description.covariate_ranges[k];
    auto values = points_.col(dimension_ + k);
    values = values.cwiseMax(2 * lowest - highest).cwiseMin(2 * highest - lowest);
  }
  return points_;
}

void FieldEvaluator::EvaluateDrift(MatrixView states, MatrixSpan drift,
                                   std::span<std::uint8_t> inside) {
  outside_site_counts_.assign(inside.size(), 0);
  const MatrixView points = CompletePoints(states);
  for (UnitEvaluator& unit : units_) {
    unit.ForEachTile(points, [&] {
      unit.LocateTile(!inside.empty());
      if (!inside.empty()) unit.CountOutsideSites(outside_site_counts_, site_count_);
      unit.ComputeDrift();
      unit.Scatter(drift);
    });
  }
  ThresholdOutsideCounts(inside);
}

void FieldEvaluator::ClassifyInside(MatrixView states, std::span<std::uint8_t> inside) {
  outside_site_counts_.assign(inside.size(), 0);
  const MatrixView points = CompletePoints(states);
  for (UnitEvaluator& unit : units_) {
    unit.ForEachTile(points, [&] {
      unit.LocateTile(true);
      unit.CountOutsideSites(outside_site_counts_, site_count_);
    });
  }
  ThresholdOutsideCounts(inside);
}

void FieldEvaluator::ThresholdOutsideCounts(std::span<std::uint8_t> inside) const {
  const Index max_outside_count = site_count_ / kSitesPerOutsideSite;
  for (std::size_t i = 0; i < inside.size(); ++i)
    inside[i] = outside_site_counts_[i] <= max_outside_count;
  const Description& description = model_.description;
  for (Index k = 0; k < std::ssize(description.covariate_ranges); ++k) {
    for (Index i = 0; i < std::ssize(inside); ++i) {
      inside[i] &= ComputeRangeExcess(description.covariate_ranges[k],
                                      description.system.covariates[k].period,
                                      points_(i, dimension_ + k)) == 0;
    }
  }
}

void FieldEvaluator::ComputeExtrapolationWeight(MatrixView states, MatrixSpan weight) {
  const MatrixView points = CompletePoints(states);
  for (UnitEvaluator& unit : units_) {
    unit.ForEachTile(points, [&] {
      unit.LocateTile(false);
      unit.ComputeWeights();
      unit.Scatter(weight);
    });
  }
}

void FieldEvaluator::EvaluateDiffusion(MatrixView states, MatrixSpan diagonal) {
  const MatrixView points = CompletePoints(states);
  for (UnitEvaluator& unit : units_) {
    unit.ForEachTile(points, [&] {
      unit.LocateTile(false);
      unit.ComputeDiffusion();
      unit.Scatter(diagonal);
    });
  }
  if (model_.description.order == 2) diagonal.leftCols(dimension_ / 2).setZero();
}

bool FieldEvaluator::HasStateDependentCorrelation() const {
  return model_.units.front().diffusion_matrix.has_value();
}

void FieldEvaluator::EvaluateCorrelations(MatrixView states, MatrixSpan correlations) {
  UnitEvaluator& unit = units_.front();
  unit.ForEachTile(CompletePoints(states), [&] {
    unit.LocateTile(false);
    unit.ComputeCorrelations(model_.noise_correlation, correlations);
  });
}

bool FieldEvaluator::HasConstantDiffusion() const {
  return !HasStateDependentCorrelation() &&
         std::all_of(model_.units.begin(), model_.units.end(),
                     [](const Unit& unit) { return IsConstantField(unit.log_diffusion); });
}

Index FieldEvaluator::jacobian_size() const {
  const Structure& structure = model_.description.system.structure;
  if (structure.empty()) return dimension_ * dimension_;
  Index size = 0;
  for (const auto& inputs : structure.inputs) size += std::ssize(inputs);
  return size;
}

void FieldEvaluator::EvaluateJacobians(MatrixView states, MatrixSpan jacobians) {
  const Structure& structure = model_.description.system.structure;
  std::vector<Index> starts{0};
  for (const auto& inputs : structure.inputs) starts.push_back(starts.back() + std::ssize(inputs));
  const auto find_entry = [&](int output, int input, Index column) -> Index {
    if (structure.empty()) return output * dimension_ + input;
    const std::vector<int>& inputs = structure.inputs[output];
    if (column >= std::ssize(inputs) || inputs[column] != input) {
      column = std::find(inputs.begin(), inputs.end(), input) - inputs.begin();
    }
    return column < std::ssize(inputs) ? starts[output] + column : -1;
  };
  jacobians.setZero();
  const MatrixView points = CompletePoints(states);
  for (UnitEvaluator& unit : units_) {
    unit.ForEachTile(points, [&] {
      unit.Differentiate([&](Index row, int output, int input, Index column, const auto& slopes) {
        const Index entry = find_entry(output, input, column);
        if (entry >= 0) jacobians.col(entry).segment(row, slopes.size()) += slopes;
      });
    });
  }
}

std::vector<FieldEvaluator::Derivative> FieldEvaluator::EvaluateSparseJacobian(
    const Vector& state) {
  std::vector<Derivative> entries;
  for (UnitEvaluator& unit : units_) {
    unit.ForEachTile(CompletePoints(Eigen::Map<const Matrix>(state.data(), 1, state.size())), [&] {
      unit.Differentiate([&](Index, int output, int input, Index, const auto& slopes) {
        entries.push_back({output, input, slopes[0]});
      });
    });
  }
  return entries;
}

Matrix FieldEvaluator::EvaluateDenseJacobian(const Vector& state) {
  Matrix jacobian = Matrix::Zero(dimension_, dimension_);
  for (const Derivative& entry : EvaluateSparseJacobian(state)) {
    jacobian(entry.output, entry.input) += entry.value;
  }
  return jacobian;
}

Vector FieldEvaluator::GetScales() const {
  Vector scales = Vector::Ones(dimension_);
  for (const UnitEvaluator& unit : units_) unit.FillScales(scales);
  return scales;
}

}  // namespace driftfield
