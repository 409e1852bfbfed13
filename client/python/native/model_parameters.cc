// A model's drift and diffusion as plain numbers. Matrices are lists of rows.
#include <vector>

#include "client/python/native/bridge.h"
#include "core/model/model_data.h"
#include "driftfield/model.h"
#include "server/storage/model_file.h"

namespace driftfield::python {
namespace {

std::vector<double> ToList(const Vector& vector) { return {vector.begin(), vector.end()}; }

Json ToRows(const Matrix& matrix) {
  Json rows = Json::array();
  for (Index i = 0; i < matrix.rows(); ++i) rows.push_back(ToList(matrix.row(i).transpose()));
  return rows;
}

Json DescribeField(const Field& field) {
  Json monomials = Json::array(), splines = Json::array(), kernel_sums = Json::array();
  for (Index i = 0; i < std::ssize(field.monomials); ++i) {
    if (field.coefficients.row(i).isZero(0)) continue;
    std::vector<int> factors(field.monomials[i].begin(), field.monomials[i].end());
    std::erase(factors, kNoFeature);
    monomials.push_back(
        {{"factors", factors}, {"coefficients", ToList(field.coefficients.row(i).transpose())}});
  }
  for (const CubicBSpline& spline : field.splines) {
    splines.push_back({{"direction", ToList(spline.direction)},
                       {"multiplier", spline.multiplier},
                       {"output", spline.output},
                       {"start", spline.start},
                       {"spacing", spline.spacing},
                       {"coefficients", ToList(spline.coefficients)},
                       {"warp_center", spline.warp_center},
                       {"warp_scale", spline.warp_scale}});
  }
  for (const KernelSum& sum : field.kernel_sums) {
    kernel_sums.push_back({{"subset", sum.subset},
                           {"centers", ToRows(sum.centres)},
                           {"eps", sum.eps},
                           {"weights", ToRows(sum.weights)},
                           {"normalizer", ToList(sum.normaliser)}});
  }
  Json expressions = Json::array();
  for (const auto& [expression, output] : field.expressions) {
    Json code = Json::array();
    for (const auto& [operation, value] : expression.instructions)
      code.push_back({static_cast<int>(operation), value});
    expressions.push_back({{"code", code}, {"output", output}});
  }
  return {{"output_count", field.output_count()},
          {"monomials", monomials},
          {"splines", splines},
          {"kernel_sums", kernel_sums},
          {"expressions", expressions}};
}

Json DescribeUnit(const Unit& unit) {
  Json scales = Json::array(), inputs = Json::array(), outputs = Json::array();
  const InputMap map = MakeCoveredMap(unit);
  for (const InputScale& input : map.inputs) {
    scales.push_back(
        {{"origin", input.origin}, {"scale", input.scale}, {"periodic", input.periodic}});
  }
  for (Index site = 0; site < std::ssize(unit.sites); ++site) {
    inputs.push_back(Json::array());
    for (Index column = 0; column < std::ssize(map.inputs); ++column) {
      inputs.back().push_back(GetCoveredCoordinate(unit, site, column));
    }
    outputs.push_back(unit.sites[site].outputs);
  }
  std::vector<Index> own_inputs;
  for (Index output = 0; output < unit.drift.output_count(); ++output) {
    own_inputs.push_back(FindOwnColumn(unit, output));
  }
  const Support& support = unit.support;
  const std::optional<DiffusionMatrix>& matrix = unit.diffusion_matrix;
  return {{"inputs", inputs},
          {"outputs", outputs},
          {"own_inputs", own_inputs},
          {"scales", scales},
          {"drift", DescribeField(unit.drift)},
          {"log_diffusion", DescribeField(matrix ? matrix->log_scales : unit.log_diffusion)},
          {"matrix_logarithm", matrix ? DescribeField(matrix->logarithm) : Json()},
          {"centers", ToRows(support.centres.transpose())},
          {"whiteners", ToRows(support.whiteners.transpose())},
          {"restoring_rate", support.restoring_rate},
          {"far_log_diffusion", ToList(support.far_log_diffusion)},
          {"max_log_diffusion", ToList(support.max_log_diffusion)}};
}

}  // namespace

Json ExtractParameters(const Json& request, const Host& /*host*/) {
  const auto model = Model::Deserialize(server::UnpackModelFile(ViewBytes(request.at("file"))));
  const System& system = model->description().system;
  Json coordinates = Json::array(), units = Json::array();
  for (const Coordinate& coordinate : system.coordinates) coordinates.push_back(coordinate.name);
  for (const Unit& unit : model->data().units) units.push_back(DescribeUnit(unit));
  Json covariates = Json::array();
  for (std::size_t k = 0; k < system.covariates.size(); ++k) {
    const CovariateRange& range = model->description().covariate_ranges[k];
    covariates.push_back({{"name", system.covariates[k].name},
                          {"is_time", system.covariates[k].is_time()},
                          {"period", system.covariates[k].period},
                          {"range", {range.lowest, range.highest}}});
  }
  return {{"coordinates", coordinates},
          {"covariates", covariates},
          {"order", model->description().order},
          {"has_structure", !system.structure.empty()},
          {"noise_correlation", ToRows(model->data().noise_correlation)},
          {"units", units}};
}

}  // namespace driftfield::python
