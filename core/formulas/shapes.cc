#include "core/formulas/shapes.h"

#include <fmt/core.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string_view>
#include <utility>

#include "core/expression/parser.h"
#include "core/formulas/least_squares.h"
#include "core/formulas/user_polynomials.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

// The parameters are a center c, a width K, a rate w, a phase p and an exponent n. A variant names
// those that it fixes: c or p at 0, and n at 2, at 1 as "1" or at 1/2 as "h".
struct ShapeFamily {
  std::string_view equation;
  std::vector<std::string_view> variants;
};

// Of two that fit equally well, the earlier is printed.
const ShapeFamily kShapeFamilies[] = {
    {"f = sin(w*x + p)", {"p", ""}},
    {"f = cos(w*x + p)", {"p"}},
    {"f = tanh(w*(x - c))", {"c", ""}},
    {"f = (x - c)/(K + (x - c))", {"c"}},
    {"f = 1/(1 + (abs(x - c)/K)^n)", {"cn", "c1", "c", "n"}},
    {"f = (abs(x - c)/K)^n/(1 + (abs(x - c)/K)^n)", {"cn", "c"}},
    {"f = 1/(1 + exp(-w*(x - c)))", {"c", ""}},
    {"f = exp(w*x)", {""}},
    {"f = log(x - c)", {"c", ""}},
    {"f = (x - c)^n", {"ch", "c"}},
    {"f = exp(-((x - c)/K)^2)", {"c", ""}},
    {"f = log(1 + exp(w*(x - c)))", {""}},
    {"f = abs(x - c)", {"c", ""}},
};

// Where a term's shape goes: its argument x, and a factor. Both may have parameters.
struct ShapeSlot {
  FormulaShape base;  // Its function is the factor.
  Expression argument;
  double min = 0;
  double max = 0;
  std::vector<double> centers;
  std::vector<double> widths;
};

Expression AddShapeParameter(std::string name, double value, double scale, bool is_free,
                             FormulaShape& shape) {
  const Index index = shape.values.size();
  shape.names.push_back(std::move(name));
  shape.values.conservativeResizeLike(Vector::Constant(index + 1, value));
  shape.scales.conservativeResizeLike(Vector::Constant(index + 1, scale));
  if (is_free) shape.free_indices.push_back(index);
  return MakeParameter(index);
}

// The argument is the first input of the term, plus fitted multiples b2, b3... of the others.
ShapeSlot MakeShapeSlot(const FunctionData& data, const Term& term) {
  const InputMap& map = data.input_map();
  const auto count = std::ssize(term.subset);
  const bool is_ridge = term.kind == Term::Kind::kRidge;
  ShapeSlot slot{{MakeNumber(1)}};
  double rate = 1;  // The ridge function's u is rate * argument + offset.
  double offset = is_ridge ? term.parameters[count] : 0;
  double first_scale = 1;
  for (Index j = 0; j < count; ++j) {
    const int input = FindInputOfFeature(map, term.subset[j]);
    const InputScale& scale = map.inputs[input];
    const double slope = (is_ridge ? term.parameters[j] : 1) / scale.scale;
    offset -= slope * scale.origin;
    if (j == 0) {
      rate = slope;
      first_scale = scale.scale;
      slot.argument = MakeVariable(input);
      continue;
    }
    slot.argument = slot.argument + AddShapeParameter(fmt::format("b{}", j + 1), slope / rate,
                                                      first_scale / scale.scale, true, slot.base) *
                                        MakeVariable(input);
  }
  const Vector values = EvaluateExpression(slot.argument, data.inputs(), slot.base.values);
  slot.min = values.minCoeff();
  slot.max = values.maxCoeff();
  const double range = slot.max - slot.min;
  slot.centers = {-offset / rate, slot.min - 0.1 * range, slot.min + 0.3 * range,
                  slot.min + 0.7 * range};
  slot.widths = {std::abs(1 / rate), 0.1 * range, 0.4 * range};
  return slot;
}

// A product's factor is an input less an origin d, which is fitted or 0.
ShapeSlot AddShapeFactor(ShapeSlot slot, const InputMap& map, const Term& term, bool fits_origin) {
  const int input = FindInputOfFeature(map, term.monomial[0]);
  const InputScale& scale = map.inputs[input];
  const double origin = scale.origin - scale.scale * term.parameters.tail(1)[0];
  slot.base.function = MakeVariable(input) - AddShapeParameter("d", fits_origin ? origin : 0,
                                                               scale.scale, fits_origin, slot.base);
  return slot;
}

struct StartingShape {
  FormulaShape shape;
  std::vector<Vector> starts;  // A grid of values of all parameters.
};

StartingShape InstantiateShape(const ShapeSlot& slot, const ParsedEquation& family,
                               std::string_view variant) {
  StartingShape result{slot.base, {slot.base.values}};
  FormulaShape& shape = result.shape;
  const auto is_fixed = [&](std::string_view codes) {
    return variant.find_first_of(codes) != variant.npos;
  };
  const double width = slot.widths.front();
  std::vector<Expression> leaves;
  for (const auto& [name, offset] : family.names) {
    if (name == "x") {
      leaves.push_back(slot.argument);
      continue;
    }
    const bool is_free = !is_fixed(name == "n" ? "n1h" : name);
    std::vector<double> grid = {0};
    if (name == "n") grid = {is_fixed("n") ? 2 : is_fixed("1") ? 1 : 0.5};
    if (name == "n" && is_free) grid = {-0.9, 0.6, 1.6, 3.1};
    if (name == "c" && is_free) grid = slot.centers;
    if (name == "p" && is_free)
      grid = {0.1, 0.1 + std::numbers::pi / 3, 0.1 - std::numbers::pi / 3};
    if (name == "K" || name == "w") grid = slot.widths;
    if (name == "K" && slot.min > 0) grid.push_back((slot.min + slot.max) / 2);
    if (name == "w") {
      for (double& value : grid) value = 1 / value;
      if (family.right_side_text.find("exp") != std::string::npos) grid.push_back(-grid.front());
    }
    const double scale = name == "w" ? 1 / width : name == "c" || name == "K" ? width : 1;
    leaves.push_back(AddShapeParameter(name, grid.front(), scale, is_free, shape));
    std::vector<Vector> starts;
    for (const Vector& start : result.starts) {
      for (const double value : grid) {
        starts.push_back(start);
        starts.back().conservativeResizeLike(Vector::Constant(start.size() + 1, value));
      }
    }
    result.starts = std::move(starts);
  }
  shape.function = shape.function * ReplaceLeaves(family.right_side, Operation::kParameter, leaves);
  shape.has_redundant_abs = is_fixed("n") || (is_fixed("c") && slot.min >= 0);
  return result;
}

// The residual, given the shapes' free parameters, with all coefficients solved exactly (variable
// projection).
class ShapeResiduals {
 public:
  ShapeResiduals(const FunctionData& data, const Matrix& basis)
      : data_(data), basis_(basis), target_(RemoveSpanned(data.target())) {}

  Vector Compute(const std::vector<FormulaShape>& shapes) const {
    Matrix values(target_.size(), std::ssize(shapes));
    Eigen::ArrayX<bool> is_undefined;
    for (Index i = 0; i < values.cols(); ++i) {
      const FormulaShape& shape = shapes[i];
      for (const Index k : shape.free_indices) {
        const bool is_hill = std::ranges::count(shape.names, "K") > 0;
        if (is_hill && (shape.names[k] == "K" || shape.names[k] == "n") && !(shape.values[k] > 0))
          return {};
      }
      values.col(i) = EvaluateExpression(shape.Bind(), data_.inputs(), {}, &is_undefined);
      if (is_undefined.any()) return {};
    }
    const Matrix whitened = data_.Whiten(values);
    const Matrix columns = RemoveSpanned(whitened);
    // A shape that the other columns span fits only rounding errors.
    const Eigen::ArrayXd fractions =
        columns.colwise().squaredNorm().array() / whitened.colwise().squaredNorm().array();
    if (!(fractions > 1e-12).all()) return {};
    const Matrix root = FactorInverseGram(ComputeGram(columns));
    return target_ -
           Multiply(columns,
                    MultiplyTransposed(root, Multiply(root, MultiplyTransposed(columns, target_))));
  }

  // Returns the chi-square.
  double Minimize(std::vector<FormulaShape>& shapes, int max_iteration_count) const {
    std::vector<double*> free_values;
    std::vector<double> start, scales;
    for (FormulaShape& shape : shapes) {
      for (const Index k : shape.free_indices) {
        free_values.push_back(&shape.values[k]);
        start.push_back(shape.values[k]);
        scales.push_back(shape.scales[k]);
      }
    }
    const auto assign = [&](const Vector& values) {
      for (Index k = 0; k < values.size(); ++k) *free_values[k] = values[k];
    };
    const LeastSquaresPoint point = MinimizeSquares(
        [&](const Vector& values) {
          assign(values);
          return Compute(shapes);
        },
        Vector::Map(start.data(), std::ssize(start)),
        Vector::Map(scales.data(), std::ssize(scales)), max_iteration_count);
    assign(point.parameters);
    return point.sum_of_squares;
  }

 private:
  Matrix RemoveSpanned(MatrixView columns) const {
    return columns - Multiply(basis_, MultiplyTransposed(basis_, columns));
  }

  const FunctionData& data_;
  const Matrix& basis_;
  Vector target_;
};

}  // namespace

Expression FormulaShape::Bind() const {
  Expression bound = BindParameters(function, values);
  if (has_redundant_abs) std::erase(bound.instructions, Instruction{Operation::kAbs});
  return bound;
}

Vector FormulaShape::ComputeDerivative(const FunctionData& data, Index parameter) const {
  const Vector shift = 1e-4 * scales[parameter] * Vector::Unit(values.size(), parameter);
  const auto evaluate = [&](const Vector& shifted) {
    return EvaluateExpression(BindParameters(function, shifted), data.inputs());
  };
  return data.Whiten((evaluate(values + shift) - evaluate(values - shift)) /
                     (2 * shift[parameter]));
}

Matrix FormulaShape::ComputeColumns(const FunctionData& data) const {
  Matrix columns(data.target().size(), 1 + std::ssize(free_indices));
  columns.col(0) = data.Whiten(EvaluateExpression(Bind(), data.inputs()));
  for (Index k = 1; k < columns.cols(); ++k)
    columns.col(k) = ComputeDerivative(data, free_indices[k - 1]);
  return columns;
}

std::vector<FormulaShape> ProposeShapes(const FunctionData& data, const Term& term,
                                        const Matrix& basis, double parameter_cost) {
  constexpr int kScreeningIterationCount = 4;
  constexpr std::size_t kProposalCount = 6;
  constexpr double kOrderCost = 0.02;  // Breaks the ties between equivalent families.
  std::vector<ShapeSlot> slots = {MakeShapeSlot(data, term)};
  if (const Index count = std::ssize(term.subset); count > 1) {
    // The direction may be that of its strongest input alone.
    Index strongest = 0;
    term.parameters.head(count).cwiseAbs().maxCoeff(&strongest);
    Term aligned = term;
    aligned.subset = {term.subset[strongest]};
    aligned.parameters = Eigen::Vector2d(term.parameters[strongest], term.parameters[count]);
    slots.insert(slots.begin(), MakeShapeSlot(data, aligned));
  } else if (term.IsProduct()) {
    slots = {slots[0], AddShapeFactor(slots[0], data.input_map(), term, /*fits_origin=*/false),
             AddShapeFactor(slots[0], data.input_map(), term, /*fits_origin=*/true)};
  }
  std::vector<StartingShape> candidates;
  for (const ShapeFamily& family : kShapeFamilies) {
    const ParsedEquation parsed = ParseEquation("a shape", family.equation);
    for (const std::string_view variant : family.variants) {
      for (const ShapeSlot& slot : slots)
        candidates.push_back(InstantiateShape(slot, parsed, variant));
    }
  }
  const ShapeResiduals residuals(data, basis);
  std::vector<double> chi_squares(candidates.size());
  tbb::parallel_for(std::size_t{0}, candidates.size(), [&](std::size_t i) {
    auto& [shape, starts] = candidates[i];
    std::vector<FormulaShape> trial = {shape};
    std::vector<double> sums;
    for (const Vector& start : starts) {
      trial[0].values = start;
      sums.push_back(residuals.Minimize(trial, 0));
    }
    trial[0].values = starts[std::ranges::min_element(sums) - sums.begin()];
    chi_squares[i] = residuals.Minimize(trial, kScreeningIterationCount);
    shape = std::move(trial[0]);
  });
  std::vector<std::pair<double, std::size_t>> ranking;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    if (chi_squares[i] == HUGE_VAL) continue;
    const auto parameter_count = static_cast<double>(candidates[i].shape.free_indices.size());
    ranking.emplace_back(chi_squares[i] + parameter_cost * parameter_count +
                             kOrderCost * static_cast<double>(ranking.size()),
                         i);
  }
  std::ranges::sort(ranking);
  ranking.resize(std::min(ranking.size(), kProposalCount));
  std::ranges::sort(ranking, {}, &std::pair<double, std::size_t>::second);
  std::vector<FormulaShape> proposals;
  for (const auto& [score, index] : ranking) {
    std::vector<FormulaShape> trial = {candidates[index].shape};
    if (RefineShapes(data, basis, trial)) proposals.push_back(std::move(trial[0]));
  }
  return proposals;
}

bool RefineShapes(const FunctionData& data, const Matrix& basis,
                  std::vector<FormulaShape>& shapes) {
  constexpr int kMaxIterationCount = 25;
  return ShapeResiduals(data, basis).Minimize(shapes, kMaxIterationCount) < HUGE_VAL;
}

}  // namespace driftfield
