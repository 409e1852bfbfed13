#include "core/estimation/parametric/parametric_form.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/data/second_order_system.h"
#include "core/errors.h"
#include "core/expression/parser.h"

namespace driftfield {
namespace {

struct EquationSource {
  std::string label;
  std::string_view text;
  bool is_drift = false;
  ParsedEquation parsed;

  Error MakeError(std::size_t offset, std::string_view reason) const {
    return MakeEquationError(label, text, offset, reason);
  }
};

Index FindName(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::find(names, name) - names.begin();
}

class FormResolver {
 public:
  FormResolver(const System& system, const FitOptions& options)
      : system_(system), options_(options), coordinate_count_(system.dimension()) {
    for (const Coordinate& coordinate : system.coordinates)
      form_.input_names.push_back(coordinate.name);
    form_.drifts.resize(coordinate_count_);
    form_.amplitudes.resize(coordinate_count_);
  }

  ParametricForm Resolve(const std::vector<EquationSource>& sources) && {
    form_.order = std::max(options_.order, 1);
    for (const EquationSource& source : sources) {
      DetectVelocity(source, source.parsed.subject);
      for (const NameToken& token : source.parsed.names) DetectVelocity(source, token);
    }
    for (Index j = 0; j < coordinate_count_ && form_.order == 2; ++j)
      form_.input_names.push_back(GetVelocityName(system_.coordinates[j].name));
    for (const Covariate& covariate : system_.covariates)
      form_.input_names.push_back(covariate.name);
    for (const EquationSource& source : sources) AddEquation(source);
    if (std::ranges::none_of(form_.drifts, &FormEquation::IsGiven) &&
        std::ranges::none_of(form_.amplitudes, &FormEquation::IsGiven))
      throw InvalidArgument("give `drift_equation` or `diffusion_equation` to fit");
    SetInitialValues();
    return std::move(form_);
  }

 private:
  void DetectVelocity(const EquationSource& source, const NameToken& token) {
    const auto has_velocity = [&](const Coordinate& coordinate) {
      return GetVelocityName(coordinate.name) == token.name;
    };
    if (std::ranges::count(system_.coordinates, token.name, &Coordinate::name) > 0 ||
        std::ranges::count(system_.covariates, token.name, &Covariate::name) > 0 ||
        std::ranges::none_of(system_.coordinates, has_velocity))
      return;
    if (options_.order == 1)
      throw source.MakeError(token.offset, "a velocity needs order 2, but the order is 1");
    form_.order = 2;
  }

  Expression ResolveName(const EquationSource& source, const NameToken& token) {
    Index input = FindName(form_.input_names, token.name);
    // A season and a trend share the time's name, and only the trend is the time itself.
    for (Index k = 0; k < std::ssize(system_.covariates); ++k) {
      if (system_.covariates[k].name == token.name && system_.covariates[k].period == 0)
        input = form_.order * coordinate_count_ + k;
    }
    if (input < std::ssize(form_.input_names)) return MakeVariable(input);
    if (token.name == "pi") return MakeNumber(std::numbers::pi);
    if (token.name == "t" || token.name == "time" ||
        (options_.column_roles && token.name == options_.column_roles->time_column)) {
      throw source.MakeError(token.offset,
                             "the time is an input only with `season` or `trend`, under the name "
                             "of its column, and cannot name a parameter");
    }
    if (source.text[token.offset] == '"') {
      throw source.MakeError(token.offset, fmt::format("a name in quotes must be one of {}",
                                                       fmt::join(form_.input_names, ", ")));
    }
    const Index parameter = FindName(form_.parameter_names, token.name);
    if (parameter == std::ssize(form_.parameter_names)) form_.parameter_names.push_back(token.name);
    if (form_.parameter_names.size() > kMaxFormParameterCount) {
      throw LimitExceeded("{} brings the parameters over the limit of {}", source.label,
                          kMaxFormParameterCount);
    }
    return MakeParameter(parameter);
  }

  void AddEquation(const EquationSource& source) {
    const ParsedEquation& parsed = source.parsed;
    const std::vector<std::string> subjects(
        form_.input_names.begin(), form_.input_names.begin() + form_.order * coordinate_count_);
    const Index subject = FindName(subjects, parsed.subject.name);
    if (subject == std::ssize(subjects)) {
      throw source.MakeError(parsed.subject.offset,
                             fmt::format("'{}' is none of the coordinates {}", parsed.subject.name,
                                         fmt::join(subjects, ", ")));
    }
    if (parsed.is_open && !source.is_drift)
      throw source.MakeError(source.text.rfind("..."), "only a drift equation may end in + ...");
    std::vector<Expression> leaves;
    for (const NameToken& token : parsed.names) leaves.push_back(ResolveName(source, token));
    Expression function = ReplaceLeaves(parsed.right_side, Operation::kParameter, leaves);
    // Under order 2 this holds anyway, so any other equation of a position is its acceleration's.
    if (form_.order == 2 && subject < coordinate_count_ &&
        function == (source.is_drift ? MakeVariable(coordinate_count_ + subject) : MakeNumber(0)))
      return;
    if (!source.is_drift && function == MakeNumber(0)) {
      throw source.MakeError(parsed.subject.offset,
                             "the noise cannot be 0; fit a parameter, which may come out near 0");
    }
    FormEquation& equation =
        (source.is_drift ? form_.drifts : form_.amplitudes)[subject % coordinate_count_];
    if (equation.IsGiven())
      throw source.MakeError(parsed.subject.offset, "this coordinate has such an equation already");
    equation = {std::move(function), parsed.right_side_text, parsed.is_open};
  }

  void SetInitialValues() {
    form_.initial_values.resize(form_.parameter_names.size());
    for (const auto& [name, value] : options_.form.initial_values) {
      const Index parameter = FindName(form_.parameter_names, name);
      if (parameter == std::ssize(form_.parameter_names)) {
        throw InvalidArgument("`initial_values`: '{:.100}' is none of the parameters ({})", name,
                              fmt::join(form_.parameter_names, ", "));
      }
      if (!(std::abs(value) <= kMaxMagnitude)) {
        throw InvalidArgument("`initial_values`: '{}' is {}, but must be at most {} in magnitude",
                              name, value, kMaxMagnitude);
      }
      if (std::exchange(form_.initial_values[parameter], value))
        throw InvalidArgument("`initial_values`: '{}' is given twice", name);
    }
  }

  const System& system_;
  const FitOptions& options_;
  Index coordinate_count_;
  ParametricForm form_;
};

}  // namespace

ParametricForm ParseGivenForm(const System& system, const FitOptions& options) {
  std::vector<EquationSource> sources;
  for (const bool is_drift : {true, false}) {
    const std::string_view kind = is_drift ? "drift" : "diffusion";
    const auto& texts = is_drift ? options.form.drift_equations : options.form.diffusion_equations;
    if (std::ssize(texts) > 2 * system.dimension()) {
      throw InvalidArgument("there are {} {} equations for {} coordinate(s)", texts.size(), kind,
                            system.dimension());
    }
    for (std::size_t i = 0; i < texts.size(); ++i) {
      const std::string label = fmt::format("{} equation {}", kind, i + 1);
      sources.push_back({label, texts[i], is_drift, ParseEquation(label, texts[i])});
    }
  }
  return FormResolver(system, options).Resolve(sources);
}

FitOptions MakeFreeFitOptions(FitOptions options, const ParametricForm& form) {
  options.form = {};
  options.order = form.order;
  if (options.noise_model == NoiseModel::kAuto) options.noise_model = NoiseModel::kWhite;
  return options;
}

bool UsesParameter(const FormEquation& equation, Index parameter) {
  return std::ranges::count(equation.function.instructions,
                            MakeParameter(parameter).instructions.front()) > 0;
}

}  // namespace driftfield
