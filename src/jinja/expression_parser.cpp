#include "jinja/expression_parser.h"

#include <algorithm>

#include "lockstep/core/error.h"

namespace lockstep::jinja {

Token ExpressionParser::advance() {
  Token taken = std::exchange(token_, lexer_.next());
  last_line_ = taken.line;
  line_ = token_.line;
  return taken;
}

bool ExpressionParser::at(std::string_view word) const {
  return (token_.type == Token::Type::kSymbol || token_.type == Token::Type::kName) && token_.text == word;
}

bool ExpressionParser::skip(std::string_view word) {
  if (!at(word)) return false;
  advance();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!skip(word)) refuse_token(fmt::format("\"{}\"", word));
}

std::string ExpressionParser::expect_name() {
  if (token_.type != Token::Type::kName) refuse_token("a name");
  return advance().text;
}

void ExpressionParser::refuse_token(std::string_view expected) const {
  if (token_.type == Token::Type::kEnd) refuse("expected {}, got the end of the template", expected);
  refuse("expected {}, got \"{:.60}\"", expected, token_.text);
}

Level ExpressionParser::nest() { return {depth_, 64, "blocks and brackets"}; }

template <class... Operands>
Expression ExpressionParser::node(Form form, Operands&&... operands) const {
  Expression made{.form = form, .line = last_line_};
  (add(made, std::forward<Operands>(operands)), ...);
  return made;
}

// A chain such as a + b + c is read in a loop, but makes the tree higher with every operator.
void ExpressionParser::add(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  Level::check(parent.height, 200, "operators and filters");
  parent.operands.push_back(std::move(operand));
}

std::optional<Operator> ExpressionParser::take_operator(std::initializer_list<Operator> candidates) {
  for (const Operator op : candidates) {
    if (skip(symbol_of(op))) return op;
  }
  return std::nullopt;
}

/// Takes the comma before an item in brackets, or else the closing bracket.
bool ExpressionParser::has_next_item(bool is_first, std::string_view end) {
  if (!is_first && !at(end) && !skip(",")) refuse_token(fmt::format(R"("," or "{}")", end));
  return !skip(end);
}

Expression ExpressionParser::expression() {
  const Level level = nest();
  Expression value = disjunction();
  while (skip("if")) {
    Expression choice = node(Form::kChoice, disjunction());
    add(choice, std::move(value));
    if (skip("else")) add(choice, expression());
    value = std::move(choice);
  }
  return value;
}

Expression ExpressionParser::tuple(bool choices) {
  const auto item = [&] { return choices ? expression() : disjunction(); };
  Expression first = item();
  if (!at(",")) return first;
  Expression items = node(Form::kTuple, std::move(first));
  while (skip(",") && !at(")") && !at("}}") && !at("%}")) add(items, item());
  return items;
}

Expression ExpressionParser::target() {
  const auto item = [&] {
    if (skip("(")) {
      const Level level = nest();
      Expression inner = target();
      expect(")");
      return inner;
    }
    if (token_.type != Token::Type::kName) refuse_token("a name");
    Expression variable = primary();
    if (variable.form != Form::kVariable) refuse("cannot assign to a constant");
    if (!skip(".")) return variable;
    Expression attribute = node(Form::kAttribute, std::move(variable));
    attribute.text = expect_name();
    return attribute;
  };
  Expression first = item();
  if (!at(",")) return first;
  Expression items = node(Form::kTuple, std::move(first));
  while (skip(",") && !at(")")) add(items, item());
  return items;
}

Expression ExpressionParser::disjunction() {
  Expression value = conjunction();
  while (skip("or")) value = node(Form::kOr, std::move(value), conjunction());
  return value;
}

Expression ExpressionParser::conjunction() {
  Expression value = negation();
  while (skip("and")) value = node(Form::kAnd, std::move(value), negation());
  return value;
}

Expression ExpressionParser::negation() {
  if (!skip("not")) return comparison();
  const Level level = nest();
  return node(Form::kNot, negation());
}

Expression ExpressionParser::comparison() {
  using enum Operator;
  Expression chain = node(Form::kComparison, arithmetic(0));
  while (true) {
    std::optional op = take_operator({kEqual, kUnequal, kLess, kLessOrEqual, kGreater, kGreaterOrEqual, kIn});
    if (!op && skip("not")) {
      expect("in");
      op = kNotIn;
    }
    if (!op) break;
    chain.operators.push_back(*op);
    add(chain, arithmetic(0));
  }
  if (chain.operators.empty()) return std::move(chain.operands[0]);
  return chain;
}

// Unlike Python's, Jinja's ** groups from the left, and binds less tightly than a sign.
Expression ExpressionParser::arithmetic(int precedence) {
  using enum Operator;
  if (precedence == 4) return with_filters(signed_operand());
  Expression value = arithmetic(precedence + 1);
  while (const std::optional op = precedence == 0   ? take_operator({kAdd, kSubtract})
                                  : precedence == 1 ? take_operator({kJoin})
                                  : precedence == 2 ? take_operator({kMultiply, kDivide, kFloorDivide, kModulo})
                                                    : take_operator({kPower})) {
    Expression result = node(Form::kArithmetic, std::move(value));
    result.operators = {*op};
    add(result, arithmetic(precedence + 1));
    value = std::move(result);
  }
  return value;
}

Expression ExpressionParser::signed_operand() {
  if (!at("-") && !at("+")) return with_suffixes(primary());
  const Level level = nest();
  const Form form = advance().text == "-" ? Form::kMinus : Form::kPlus;
  return node(form, signed_operand());
}

Expression ExpressionParser::with_filters(Expression input) {
  while (at("|") || at("is")) input = advance().text == "|" ? filters(std::move(input)) : test(std::move(input));
  return input;
}

Expression ExpressionParser::filters(Expression input) {
  do {
    input = node(Form::kFilter, std::move(input));
    input.text = expect_name();
    if (skip("(")) add_arguments(input);
  } while (skip("|"));
  return input;
}

Expression ExpressionParser::test(Expression input) {
  const bool negates = skip("not");
  Expression call = node(Form::kTest, std::move(input));
  call.text = expect_name();
  const bool starts_value = token_.type != Token::Type::kSymbol || at("[") || at("{");
  if (skip("(")) {
    add_arguments(call);
  } else if (starts_value && !at("else") && !at("or") && !at("and")) {
    add(call, with_suffixes(primary()));
  }
  if (negates) return node(Form::kNot, std::move(call));
  return call;
}

Expression ExpressionParser::with_suffixes(Expression object) {
  while (true) {
    if (skip("[")) {
      object = subscript(std::move(object));
    } else if (skip("(")) {
      object = node(Form::kCall, std::move(object));
      add_arguments(object);
    } else if (!skip(".")) {
      return object;
    } else if (token_.type == Token::Type::kInteger) {
      object = node(Form::kItem, std::move(object), primary());
    } else {
      object = node(Form::kAttribute, std::move(object));
      object.text = expect_name();
    }
  }
}

Expression ExpressionParser::subscript(Expression object) {
  Expression access = node(Form::kItem, std::move(object));
  add(access, at(":") ? node(Form::kNone) : expression());
  if (at(":")) {
    access.form = Form::kSlice;
    for (int bound = 0; bound < 2; ++bound)
      add(access, skip(":") && !at(":") && !at("]") ? expression() : node(Form::kNone));
  }
  expect("]");
  return access;
}

void ExpressionParser::add_arguments(Expression& call) {
  for (bool is_first = true; has_next_item(is_first, ")"); is_first = false) {
    if (at("*")) refuse("unpacking arguments with * is not supported");
    if (call.operands.size() > kMostArguments) refuse("a call has more than {} arguments", kMostArguments);
    const bool unpacks = skip("**");
    Expression argument = expression();
    if (unpacks) {
      call.keywords.emplace_back("**");
    } else if (argument.form == Form::kVariable && skip("=")) {
      call.keywords.push_back(argument.text);
      argument = expression();
    } else if (!call.keywords.empty()) {
      refuse("an argument without a name follows one with a name");
    }
    add(call, std::move(argument));
  }
}

Expression ExpressionParser::primary() {
  if (skip("[")) return collection(Form::kList, "]");
  if (skip("{")) return collection(Form::kDict, "}");
  if (skip("(")) {
    Expression inner = at(")") ? node(Form::kTuple) : tuple(true);
    expect(")");
    return inner;
  }
  if (token_.type == Token::Type::kSymbol || token_.type == Token::Type::kEnd) refuse_token("a value");
  const Token taken = advance();
  Expression value{.text = taken.text, .integer = taken.integer, .real = taken.real, .line = taken.line};
  if (taken.type == Token::Type::kString) {
    value.form = Form::kString;
    while (token_.type == Token::Type::kString) value.text += advance().text;
  } else if (taken.type != Token::Type::kName) {
    value.form = taken.type == Token::Type::kInteger ? Form::kInteger : Form::kFloat;
  } else if (taken.text == "true" || taken.text == "True" || taken.text == "false" || taken.text == "False") {
    value.form = Form::kBoolean;
    value.integer = taken.text.ends_with("rue") ? 1 : 0;
  } else if (taken.text != "none" && taken.text != "None") {
    value.form = Form::kVariable;
  }
  return value;
}

Expression ExpressionParser::collection(Form form, std::string_view end) {
  Expression items = node(form);
  while (has_next_item(items.operands.empty(), end)) {
    add(items, expression());
    if (form != Form::kDict) continue;
    expect(":");
    add(items, expression());
  }
  return items;
}

}  // namespace lockstep::jinja
