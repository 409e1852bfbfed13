// Adds options of each value type to a CLI11 command, with this program's parsers and messages.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "client/cli/values.h"
#include "client/tables/text.h"

namespace driftfield::cli {

using StringRef = const std::string&;

// Each option consumes one argument, so that a positional argument may follow it.
inline CLI::Option* AddStringOption(CLI::App& app, StringRef name, StringRef value_name,
                                    StringRef help,
                                    const std::function<void(StringRef)>& callback) {
  return app.add_option_function<std::string>(name, callback, help)->type_name(value_name);
}

inline CLI::Option* AddStringOption(CLI::App& app, StringRef name, StringRef value_name,
                                    StringRef help, std::string& text) {
  return AddStringOption(app, name, value_name, help,
                         [&text](StringRef argument) { text = argument; });
}

inline CLI::Option* AddStringListOption(CLI::App& app, StringRef name, StringRef value_name,
                                        StringRef help, std::vector<std::string>& values,
                                        bool split_at_commas = false) {
  return AddStringOption(app, name, value_name, help, [](StringRef) {})
      ->take_last()
      ->each([&values, split_at_commas](StringRef argument) {
        for (StringRef part : split_at_commas ? SplitList(argument) : std::vector{argument})
          values.push_back(part);
      });
}

template <typename Target>
CLI::Option* AddRealOption(CLI::App& app, StringRef name, StringRef value_name, StringRef help,
                           Target& number) {
  return AddStringOption(app, name, value_name, help, [name, &number](StringRef argument) {
    number = ParseReal(name, argument);
  });
}

template <typename Target>
CLI::Option* AddPositiveOption(CLI::App& app, StringRef name, StringRef value_name, StringRef help,
                               Target& number) {
  return AddStringOption(app, name, value_name, help, [name, &number](StringRef argument) {
    number = ParsePositive(name, argument);
  });
}

template <typename Integer, typename Target>
CLI::Option* AddIntegerOption(CLI::App& app, StringRef name, StringRef help, Target& number) {
  return AddStringOption(app, name, "N", help, [name, &number](StringRef argument) {
    number =
        static_cast<Integer>(ParseUnsigned(name, argument, std::numeric_limits<Integer>::max()));
  });
}

template <typename Value, typename Target>
CLI::Option* AddChoiceOption(CLI::App& app, StringRef name, StringRef help, Target& target,
                             const std::vector<std::pair<std::string, Value>>& choices) {
  std::string choice_names;
  for (const auto& choice : choices)
    choice_names += (choice_names.empty() ? "" : "|") + choice.first;
  return AddStringOption(app, name, choice_names, help, [=, &target](StringRef argument) {
    for (const auto& [choice_name, value] : choices) {
      if (choice_name != argument) continue;
      target = value;
      return;
    }
    tables::ThrowInvalidArgument(name + " must be one of " + choice_names + ", not " +
                                 tables::QuoteText(argument));
  });
}

inline CLI::Option* AddFlag(CLI::App& app, StringRef name, StringRef help, bool& flag) {
  return app.add_flag_callback(
      name, [&flag] { flag = true; }, help);
}

}  // namespace driftfield::cli
