#pragma once

#include <initializer_list>
#include <optional>

#include "jinja/budget.h"
#include "jinja/lexer.h"
#include "jinja/syntax.h"

namespace lockstep::jinja {

/// Reads tokens and expressions by recursive descent, with Jinja's precedence. The parser of statements builds on it.
class ExpressionParser {
 public:
  /// The parser keeps `line` at the place that it reads, for messages.
  ExpressionParser(std::string_view source, int& line) : lexer_(source, line), line_(line) { advance(); }

  const Token& token() const { return token_; }
  Token advance();
  /// Whether the token is that symbol or name.
  bool at(std::string_view word) const;
  bool skip(std::string_view word);
  void expect(std::string_view word);
  std::string expect_name();
  [[noreturn]] void refuse_token(std::string_view expected) const;
  /// Counts a level of brackets or blocks.
  Level nest();

  Expression expression();
  /// Expressions with commas between them, which make a tuple. Without `choices`, an `if` ends them.
  Expression tuple(bool choices);
  /// What `for` and `set` assign to: a name, a namespace's attribute or a tuple.
  Expression target();
  /// The filter whose name comes next, and those that follow it.
  Expression filters(Expression input);

 private:
  using Form = Expression::Form;

  template <class... Operands>
  Expression node(Form form, Operands&&... operands) const;
  static void add(Expression& parent, Expression operand);
  std::optional<Operator> take_operator(std::initializer_list<Operator> candidates);
  bool has_next_item(bool is_first, std::string_view end);

  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(int precedence);
  Expression signed_operand();
  Expression with_filters(Expression input);
  Expression test(Expression input);
  Expression with_suffixes(Expression object);
  Expression subscript(Expression object);
  void add_arguments(Expression& call);
  Expression primary();
  Expression collection(Form form, std::string_view end);

  Lexer lexer_;
  int& line_;
  Token token_;
  int last_line_ = 1;  ///< The line of the token before.
  int depth_ = 0;
};

}  // namespace lockstep::jinja
