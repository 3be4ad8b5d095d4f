#include "jinja/parser.h"

#include <algorithm>

#include "jinja/expression_parser.h"
#include "lockstep/core/error.h"

namespace lockstep::jinja {
namespace {

class StatementParser {
 public:
  StatementParser(std::string_view source, int& line) : in_(source, line) {}

  /// Reads statements up to a tag that starts with one of `ends`, and stops before that word. With no `ends`, reads
  /// all.
  Block block(std::initializer_list<std::string_view> ends) {
    Block block;
    while (in_.token().type != Token::Type::kEnd) {
      Statement statement{.line = in_.token().line};
      if (in_.token().type == Token::Type::kText) {
        statement.expressions.push_back(
            {.form = Expression::Form::kString, .text = in_.advance().text, .line = statement.line});
      } else if (in_.skip("{{")) {
        statement.expressions.push_back(in_.tuple(true));
        in_.expect("}}");
      } else {
        in_.expect("{%");
        if (std::ranges::any_of(ends, [&](std::string_view end) { return in_.at(end); })) return block;
        read_tag(statement, ends);
        in_.expect("%}");
      }
      block.statements.push_back(std::move(statement));
    }
    if (ends.size() > 0) in_.refuse_token(fmt::format("\"{}\"", *ends.begin()));
    return block;
  }

 private:
  using Form = Statement::Form;

  void read_tag(Statement& statement, std::initializer_list<std::string_view> ends) {
    if (in_.skip("if")) return read_if(statement);
    if (in_.skip("for")) return read_for(statement);
    if (in_.skip("set")) return read_set(statement);
    if (in_.skip("macro")) return read_macro(statement);
    if (in_.skip("filter")) {
      statement.form = Form::kFilter;
      statement.expressions.push_back(in_.filters(captured(statement)));
      add_body(statement, {"endfilter"}, in_loop_);
      in_.advance();
    } else if (in_.skip("generation")) {
      // transformers makes the body a function, from which no loop around it can be left.
      statement.form = Form::kGeneration;
      add_body(statement, {"endgeneration"}, false);
      in_.advance();
    } else if (in_.at("break") || in_.at("continue")) {
      if (!in_loop_) refuse("\"{}\" is outside a loop", in_.token().text);
      statement.form = in_.advance().text == "break" ? Form::kBreak : Form::kContinue;
    } else if (in_.token().type != Token::Type::kName || in_.token().text.starts_with("end") || in_.at("else") ||
               in_.at("elif")) {
      in_.refuse_token(ends.size() > 0 ? fmt::format("a statement or \"{}\"", *ends.begin()) : "a statement");
    } else {
      refuse("the statement \"{:.60}\" is not supported", in_.token().text);
    }
  }

  static Expression captured(const Statement& statement) {
    return {.form = Expression::Form::kCaptured, .line = statement.line};
  }

  void add_body(Statement& statement, std::initializer_list<std::string_view> ends, bool in_loop) {
    const Level level = in_.nest();
    in_.skip(":");
    in_.expect("%}");
    const bool outer = std::exchange(in_loop_, in_loop);
    statement.blocks.push_back(block(ends));
    in_loop_ = outer;
  }

  void read_if(Statement& statement) {
    statement.form = Form::kIf;
    do {
      statement.expressions.push_back(in_.tuple(false));
      add_body(statement, {"endif", "elif", "else"}, in_loop_);
    } while (in_.skip("elif"));
    if (in_.skip("else")) add_body(statement, {"endif"}, in_loop_);
    in_.advance();
  }

  void read_for(Statement& statement) {
    statement.form = Form::kFor;
    statement.expressions.push_back(in_.target());
    in_.expect("in");
    statement.expressions.push_back(in_.tuple(false));
    if (in_.skip("if")) statement.expressions.push_back(in_.expression());
    if (in_.at("recursive")) refuse("a \"recursive\" loop is not supported");
    add_body(statement, {"endfor", "else"}, true);
    if (in_.skip("else")) add_body(statement, {"endfor"}, in_loop_);
    in_.advance();
  }

  void read_set(Statement& statement) {
    statement.form = Form::kSet;
    statement.expressions.push_back(in_.target());
    if (in_.skip("=")) return statement.expressions.push_back(in_.tuple(true));
    statement.expressions.push_back(in_.skip("|") ? in_.filters(captured(statement)) : captured(statement));
    add_body(statement, {"endset"}, in_loop_);
    in_.advance();
  }

  void read_macro(Statement& statement) {
    statement.form = Form::kMacro;
    statement.name = in_.expect_name();
    in_.expect("(");
    while (!in_.skip(")")) {
      if (!statement.parameters.empty()) in_.expect(",");
      statement.parameters.push_back(in_.expect_name());
      if (in_.skip("=")) {
        statement.expressions.push_back(in_.expression());
      } else if (!statement.expressions.empty()) {
        refuse("a parameter without a default follows one with a default");
      }
    }
    add_body(statement, {"endmacro"}, false);
    in_.advance();
  }

  ExpressionParser in_;
  bool in_loop_ = false;
};

}  // namespace

Tree parse(std::string_view source, int& line) { return {.body = StatementParser(source, line).block({})}; }

}  // namespace lockstep::jinja
