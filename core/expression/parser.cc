#include "core/expression/parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <tao/pegtl.hpp>
#include <utility>

#include "core/errors.h"
#include "core/expression/functions.h"

namespace driftfield {
namespace {

namespace grammar {

using namespace tao::pegtl;

// Matches nothing, and its action throws. So the parser never backtracks over an action.
template <const char* kWhat>
struct Expected : success {};
constexpr char kOperand[] = "a number, a name or '('";
constexpr char kClosing[] = "an operator or ')'";
constexpr char kEnd[] = "an operator, such as * for a product";
constexpr char kQuote[] = "a name and a closing '\"'";
constexpr char kSubject[] = "a coordinate's name and '=', as in x=a*x";

// clang-format off
struct Space : star<space> {};
struct Number : seq<sor<seq<plus<digit>, opt<one<'.'>, star<digit>>>, seq<one<'.'>, plus<digit>>>,
                    opt<one<'e', 'E'>, opt<one<'+', '-'>>, plus<digit>>> {};
// Beyond ASCII: the micro sign, and the blocks of alphabets and of East Asian scripts.
struct Letter : sor<identifier_first, utf8::ranges<0xC0, 0xD6, 0xD8, 0xF6, 0xF8, 0x1FFF,
                                                   0x3040, 0xD7FF, 0xB5>> {};
struct Identifier : seq<Letter, star<sor<Letter, digit>>> {};
struct Quoted : seq<one<'"'>, sor<seq<plus<not_one<'"'>>, one<'"'>>, Expected<kQuote>>> {};
struct Name : sor<Identifier, Quoted> {};
struct Ellipsis : string<'.', '.', '.'> {};

struct Sum;
struct Signed;
struct Closing : sor<one<')'>, Expected<kClosing>> {};
struct CallStart : success {};
struct Call : seq<at<Identifier, Space, one<'('>>, CallStart, Identifier, Space, one<'('>,
                  list<Sum, one<','>>, Closing> {};
struct Leaf : seq<Name> {};
struct Primary : sor<Number, Call, Leaf, seq<one<'('>, Sum, Closing>, Expected<kOperand>> {};

template <Operation kOperation, class... Rules>
struct Applied : seq<Rules...> {};
struct Power : seq<Primary, Space,
                   opt<Applied<Operation::kPower, sor<one<'^'>, two<'*'>>, Signed>>> {};
struct Enter : success {};
struct Signed : seq<Space, Enter, sor<Applied<Operation::kNegate, one<'-'>, Signed>,
                                      seq<one<'+'>, Signed>, Power>> {};
struct Product : seq<Signed, star<sor<Applied<Operation::kMultiply, one<'*'>, Signed>,
                                      Applied<Operation::kDivide, one<'/'>, Signed>>>> {};
struct Sum : seq<Product,
                 star<sor<Applied<Operation::kAdd, one<'+'>, not_at<Space, Ellipsis>, Product>,
                          Applied<Operation::kSubtract, one<'-'>, Product>>>> {};

struct Subject : seq<Name> {};
struct RightSide : seq<Sum> {};
struct Remainder : seq<one<'+'>, Space, Ellipsis, Space> {};
struct Assignment : seq<Space, sor<Subject, Expected<kSubject>>, Space,
                        sor<one<'='>, Expected<kSubject>>, Space, RightSide, opt<Remainder>,
                        sor<eof, Expected<kEnd>>> {};
// clang-format on

}  // namespace grammar

// The grammar's actions, each of which gets the text that its rule matched.
class EquationBuilder {
 public:
  EquationBuilder(std::string_view label, std::string_view text) : label_(label), text_(text) {}

  template <const char* kWhat>
  void Add(grammar::Expected<kWhat>, std::string_view match) {
    throw MakeError(match, fmt::format("expected {}", kWhat));
  }

  template <Operation kOperation, class... Rules>
  void Add(grammar::Applied<kOperation, Rules...>, std::string_view) {
    Apply(kOperation);
  }

  void Add(grammar::Number, std::string_view match) {
    double value = 0;
    const auto result = std::from_chars(match.data(), match.data() + match.size(), value);
    if (result.ec != std::errc() || (value != 0 && !IsInPositiveRange(value))) {
      throw MakeError(match, fmt::format("a number must be 0, or from {} to {}", 1 / kMaxMagnitude,
                                         kMaxMagnitude));
    }
    operands_.push_back(MakeNumber(value));
  }

  void Add(grammar::Leaf, std::string_view match) {
    std::vector<NameToken>& names = equation_.names;
    const NameToken token = MakeToken(match);
    const Index index = std::ranges::find(names, token.name, &NameToken::name) - names.begin();
    if (index == std::ssize(names)) names.push_back(token);
    operands_.push_back(MakeParameter(index));
  }

  void Add(grammar::CallStart, std::string_view) { first_arguments_.push_back(operands_.size()); }

  void Add(grammar::Call, std::string_view match) {
    const std::string_view name = match.substr(0, match.find_first_of("( \t\n\r\v\f"));
    const auto* function = std::ranges::find(kFunctionNames, name, &FunctionName::name);
    if (function == std::end(kFunctionNames)) {
      std::vector<std::string_view> names;
      for (const FunctionName& known : kFunctionNames) names.push_back(known.name);
      throw MakeError(match, fmt::format("'{}' is none of the functions {}, and a product needs *",
                                         name, fmt::join(names, ", ")));
    }
    const auto count = static_cast<int>(operands_.size() - first_arguments_.back());
    first_arguments_.pop_back();
    if (count != CountOperands(function->operation)) {
      throw MakeError(match, fmt::format("{} takes {} argument(s), not {}", name,
                                         CountOperands(function->operation), count));
    }
    Apply(function->operation);
  }

  // Every recursion of the grammar passes through Signed.
  void Add(grammar::Enter, std::string_view match) {
    if (++depth_ <= kMaxEquationDepth) return;
    const std::string reason =
        fmt::format("the nesting is over the limit of {} levels", kMaxEquationDepth);
    throw Error(ErrorCode::kLimitExceeded, MakeError(match, reason).what());
  }
  void Add(grammar::Signed, std::string_view) { --depth_; }

  void Add(grammar::Subject, std::string_view match) { equation_.subject = MakeToken(match); }
  void Add(grammar::Remainder, std::string_view) { equation_.is_open = true; }
  void Add(grammar::RightSide, std::string_view match) {
    equation_.right_side = std::move(operands_.back());
    equation_.right_side_text = match.substr(0, match.find_last_not_of(" \t\n\r\v\f") + 1);
  }

  ParsedEquation Finish() && { return std::move(equation_); }

 private:
  std::size_t GetOffset(std::string_view match) const { return match.data() - text_.data(); }

  Error MakeError(std::string_view match, std::string_view reason) const {
    return MakeEquationError(label_, text_, GetOffset(match), reason);
  }

  NameToken MakeToken(std::string_view match) const {
    return {std::string(match.starts_with('"') ? match.substr(1, match.size() - 2) : match),
            GetOffset(match)};
  }

  void Apply(Operation operation) {
    Expression last = std::move(operands_.back());
    operands_.pop_back();
    if (CountOperands(operation) == 1) {
      operands_.push_back(ApplyOperation(operation, std::move(last)));
    } else {
      operands_.back() = ApplyOperation(operation, std::move(operands_.back()), last);
    }
  }

  std::string_view label_;
  std::string_view text_;
  ParsedEquation equation_;
  std::vector<Expression> operands_;
  std::vector<std::size_t> first_arguments_;  // In `operands_`, of each call that is open.
  int depth_ = 0;
};

template <class Rule>
struct BuilderAction : tao::pegtl::nothing<Rule> {};

template <class Rule>
requires requires(EquationBuilder builder) { builder.Add(Rule{}, std::string_view()); }
struct BuilderAction<Rule> {
  template <class Match>
  static void apply(const Match& match, EquationBuilder& builder) {
    builder.Add(Rule{}, match.string_view());
  }
};

}  // namespace

ParsedEquation ParseEquation(std::string_view label, std::string_view text) {
  if (text.size() > kMaxEquationBytes) {
    throw LimitExceeded("{} has {} bytes, and the limit is {}", label, text.size(),
                        kMaxEquationBytes);
  }
  namespace pegtl = tao::pegtl;
  pegtl::memory_input<> input(text.data(), text.size(), "");
  if (!pegtl::parse<pegtl::at<pegtl::star<pegtl::utf8::any>, pegtl::eof>>(input))
    throw InvalidArgument("{} is not UTF-8 text", label);
  EquationBuilder builder(label, text);
  pegtl::parse<grammar::Assignment, BuilderAction>(input, builder);
  return std::move(builder).Finish();
}

Error MakeEquationError(std::string_view label, std::string_view text, std::size_t offset,
                        std::string_view reason) {
  const std::string_view before = text.substr(0, offset);
  const auto position =
      1 + std::ranges::count_if(before, [](char c) { return (c & 0xC0) != 0x80; });
  return InvalidArgument("{}, at character {}: {}: {}<HERE>{}", label, position, reason, before,
                         text.substr(offset));
}

std::string QuoteEquationName(const std::string& name) {
  namespace pegtl = tao::pegtl;
  pegtl::memory_input<> input(name, "");
  return pegtl::parse<pegtl::seq<grammar::Identifier, pegtl::eof>>(input) ? name : '"' + name + '"';
}

}  // namespace driftfield
