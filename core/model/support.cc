#include "core/model/support.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "core/model/unit.h"
#include "core/numerics/linear_algebra.h"

namespace driftfield {

std::pair<Vector, Vector> ComputeInsideBounds(const Support& support) {
  const Index f = support.centres.rows();
  Matrix half_widths(f, support.centres.cols());
  for (Index j = 0; j < support.centres.cols(); ++j) {
    Matrix whitener = Matrix::Zero(f, f);
    for (Index row = 0; row < f; ++row)
      whitener.row(row).head(row + 1) =
          support.whiteners.col(j).segment(row * (row + 1) / 2, row + 1);
    half_widths.col(j) =
        std::sqrt(support.inside_level) * InvertLowerTriangular(whitener).rowwise().norm();
  }
  // Stored whiteners may be singular.
  half_widths = (half_widths.array() < kMaxMagnitude).select(half_widths, 1);
  return {(support.centres - half_widths).rowwise().minCoeff(),
          (support.centres + half_widths).rowwise().maxCoeff()};
}

InputMap MakeCoveredMap(const Unit& unit) {
  InputMap map = unit.input_map;
  const auto& extra = unit.support.extra_map.inputs;
  map.inputs.insert(map.inputs.end(), extra.begin(), extra.end());
  return map;
}

InputMap MakeEllipsoidMap(const Unit& unit) {
  InputMap map{MakeCoveredMap(unit).inputs};
  map.inputs.resize(map.inputs.size() - unit.support.covariate_count);
  return map;
}

int GetCoveredCoordinate(const Unit& unit, Index site, Index column) {
  const Site& selected_site = unit.sites[site];
  const Index inputs = std::ssize(selected_site.inputs);
  return column < inputs ? selected_site.inputs[column]
                         : selected_site.outputs[unit.support.extra_outputs[column - inputs]];
}

Index FindOwnColumn(const Unit& unit, Index output) {
  const Site& site = unit.sites.front();
  const auto& extra = unit.support.extra_outputs;
  if (const auto found = std::find(extra.begin(), extra.end(), output); found != extra.end()) {
    return std::ssize(site.inputs) + (found - extra.begin());
  }
  const auto found = std::find(site.inputs.begin(), site.inputs.end(), site.outputs[output]);
  return found == site.inputs.end() ? -1 : found - site.inputs.begin();
}

void GatherSites(const Unit& unit, MatrixView states, Index first_site, Index sites,
                 MatrixSpan values) {
  const Index n = states.rows();
  for (Index column = 0; column < values.cols(); ++column) {
    double* out = values.col(column).data();
    for (Index site = 0; site < sites; ++site) {
      const double* in = states.col(GetCoveredCoordinate(unit, first_site + site, column)).data();
      if (n == 1) {
        out[site] = *in;
      } else {
        std::copy_n(in, n, out + site * n);
      }
    }
  }
}

}  // namespace driftfield
