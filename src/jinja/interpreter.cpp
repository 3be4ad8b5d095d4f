#include "jinja/interpreter.h"

#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/printing.h"
#include "lockstep/core/error.h"

namespace lockstep::jinja {
namespace {

class Interpreter {
 public:
  Interpreter(const Value& input, const std::tm& now, int& line) : input_(input), functions_(now), line_(line) {}

  Rendered render(const Block& body) {
    run_in_new_scope(body, nullptr, output_);
    return {output_.text(), std::move(generated_)};
  }

 private:
  enum class Flow : std::uint8_t { kOn, kBreak, kContinue };
  struct Loop;

  /// The variables of the template, of one pass through a loop, or of one call of a macro.
  struct Scope {
    Scope(Interpreter& interpreter, const Scope* outer)
        : outer(outer), serial(++interpreter.scopes_made_), newest(interpreter.newest_), older(newest) {
      newest = this;
    }
    ~Scope() { newest = older; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

    void set(std::string_view name, Value value) { variables.put(Value::borrowed(name), std::move(value)); }

    const Scope* outer;  ///< Where names are looked up next. For a macro that is where it was defined.
    int64_t serial;
    const Scope*& newest;
    const Scope* older;  ///< Links all scopes that are alive.
    Storage variables;
    Loop* loop = nullptr;
    Value captured;
  };

  /// A loop tests its condition as late as it can, as in Jinja, because the body may change what the condition reads.
  struct Loop {
    const Statement& statement;
    const Scope& scope;
    Value candidates;
    int64_t tested = 0;
    Storage accepted;
    int64_t index = 0;
  };

  Level descend(int line) {
    line_ = line;
    Budget::spend();
    return {depth_, 500, "macro calls, with their blocks and operators,"};
  }

  const Scope& scope_of(const Value& value) const {
    for (const Scope* scope = newest_; scope != nullptr; scope = scope->older) {
      Budget::spend();
      if (scope->serial == value.scope()) return *scope;
    }
    refuse("using {} after its block has ended is not supported", value.described());
  }

  Flow run_in_new_scope(const Block& block, const Scope* outer, Storage& out) {
    Scope scope(*this, outer);
    return run(block, scope, out);
  }

  Flow run(const Block& block, Scope& scope, Storage& out) {
    for (const std::string& name : block.hidden) scope.set(name, Value::undefined(Value::borrowed(name)));
    for (const Statement& statement : block.statements) {
      if (const Flow flow = run(statement, scope, out); flow != Flow::kOn) return flow;
    }
    return Flow::kOn;
  }

  Flow run(const Statement& statement, Scope& scope, Storage& out) {
    using Form = Statement::Form;
    const Level level = descend(statement.line);
    switch (statement.form) {
      case Form::kPrint:
        print(evaluate(statement.expressions[0], scope), out);
        break;
      case Form::kIf:
        return run_if(statement, scope, out);
      case Form::kFor:
        return run_for(statement, scope, out);
      case Form::kSet:
        if (!statement.blocks.empty()) return run_capture(statement, scope, out);
        assign(statement.expressions[0], evaluate(statement.expressions[1], scope), scope);
        break;
      case Form::kFilter:
        return run_capture(statement, scope, out);
      case Form::kMacro:
        scope.set(statement.name, Value::macro(statement, scope.serial));
        break;
      case Form::kGeneration:
        run_generation(statement, scope, out);
        break;
      case Form::kBreak:
        return Flow::kBreak;
      case Form::kContinue:
        return Flow::kContinue;
    }
    return Flow::kOn;
  }

  Flow run_if(const Statement& statement, Scope& scope, Storage& out) {
    for (std::size_t branch = 0; branch < statement.blocks.size(); ++branch) {
      if (branch == statement.expressions.size() || evaluate(statement.expressions[branch], scope).truth())
        return run(statement.blocks[branch], scope, out);
    }
    return Flow::kOn;
  }

  Flow run_for(const Statement& statement, const Scope& scope, Storage& out) {
    Scope around(*this, &scope);
    Loop loop{statement, scope, evaluate(statement.expressions[1], scope).to_list()};
    around.loop = &loop;
    // Jinja runs `else` unless some pass reached the end of the body, so also after a `break` in the first pass.
    bool completed = false;
    for (; reaches(loop, loop.index); ++loop.index) {
      Scope pass(*this, &scope);
      pass.set("loop", Value::loop(around.serial));
      assign(statement.expressions[0], known_items(loop)[loop.index], pass);
      const Flow flow = run(statement.blocks[0], pass, out);
      if (flow == Flow::kBreak) break;
      completed |= flow == Flow::kOn;
    }
    return completed || statement.blocks.size() == 1 ? Flow::kOn : run_in_new_scope(statement.blocks[1], &scope, out);
  }

  static std::span<const Value> known_items(const Loop& loop) {
    return loop.statement.expressions.size() > 2 ? loop.accepted.items() : loop.candidates.items();
  }

  /// Whether the loop has an item at `index`. Tests as many candidates as it takes to know.
  bool reaches(Loop& loop, int64_t index) {
    const std::vector<Expression>& parts = loop.statement.expressions;
    while (parts.size() > 2 && index >= std::ssize(known_items(loop)) && loop.tested < loop.candidates.length()) {
      const Value& item = loop.candidates.items()[loop.tested++];
      Scope trial(*this, &loop.scope);
      assign(parts[0], item, trial);
      if (evaluate(parts[2], trial).truth()) loop.accepted.push(item);
    }
    return index >= 0 && index < std::ssize(known_items(loop));
  }

  Value loop_attribute(Loop& loop, const Value& key) {
    const std::string_view name = key.text();
    if (name == "index0") return Value::integer(loop.index);
    if (name == "index") return Value::integer(loop.index + 1);
    if (name == "first") return Value::boolean(loop.index == 0);
    if (name == "last") return Value::boolean(!reaches(loop, loop.index + 1));
    if (name == "previtem" || name == "nextitem") {
      const int64_t index = loop.index + (name == "nextitem" ? 1 : -1);
      return reaches(loop, index) ? known_items(loop)[index] : Value::undefined(key);
    }
    if (name == "length" || name == "revindex" || name == "revindex0") {
      reaches(loop, loop.candidates.length());
      const int64_t passed = name == "length" ? 0 : loop.index + (name == "revindex" ? 0 : 1);
      return Value::integer(std::ssize(known_items(loop)) - passed);
    }
    if (name == "depth" || name == "depth0") return Value::integer(name == "depth" ? 1 : 0);
    if (name == "cycle" || name == "changed") refuse("the method \"{}\" of a loop is not supported", name);
    return Value::undefined(key);
  }

  /// Runs a `set` or `filter` block.
  Flow run_capture(const Statement& statement, Scope& scope, Storage& out) {
    Scope inner(*this, &scope);
    Storage text;
    if (const Flow flow = run(statement.blocks[0], inner, text); flow != Flow::kOn) return flow;
    inner.captured = Value::string(std::move(text));
    const Value value = evaluate(statement.expressions.back(), inner);
    statement.form == Statement::Form::kSet ? assign(statement.expressions[0], value, scope) : out.append(value.text());
    return Flow::kOn;
  }

  void run_generation(const Statement& statement, const Scope& scope, Storage& out) {
    // Captured text may be changed or printed anywhere, so it has no place in the output. transformers gives a wrong
    // one.
    if (&out != &output_ || generating_)
      refuse(R"("generation" within a macro, a "set" or "filter" block, or another "generation" is not supported)");
    Budget::hold(sizeof(generated_[0]));
    const std::size_t begin = out.text().size();
    generating_ = true;
    run_in_new_scope(statement.blocks[0], &scope, out);
    generating_ = false;
    generated_.emplace_back(begin, out.text().size());
  }

  void assign(const Expression& target, const Value& value, Scope& scope) {
    if (target.form == Expression::Form::kVariable) return scope.set(target.text, value);
    if (target.form == Expression::Form::kAttribute) {
      const Value object = evaluate(target.operands[0], scope);
      if (!object.is(Kind::kNamespace)) object.refuse_as("a namespace to assign to");
      return object.attributes().put(Value::borrowed(target.text), value);
    }
    const Value list = value.to_list();
    if (list.items().size() != target.operands.size())
      refuse("expected {} values to unpack, got {}", target.operands.size(), list.length());
    for (std::size_t index = 0; index < target.operands.size(); ++index)
      assign(target.operands[index], list.items()[index], scope);
  }

  Value look_up(std::string_view name, const Scope& innermost) const {
    const Value key = Value::borrowed(name);
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      Budget::spend();
      if (const Value* found = scope->variables.find(key)) return *found;
    }
    if (const Value* found = input_.storage().find(key)) return *found;
    return key.as(Functions::has(name) ? Kind::kFunction : Kind::kUndefined);
  }

  Value evaluate(const Expression& expression, const Scope& scope) {
    using Form = Expression::Form;
    const Level level = descend(expression.line);
    switch (expression.form) {
      case Form::kNone:
        return Value::none();
      case Form::kBoolean:
        return Value::boolean(expression.integer != 0);
      case Form::kInteger:
        return Value::integer(expression.integer);
      case Form::kFloat:
        return Value::real(expression.real);
      case Form::kString:
        return Value::borrowed(expression.text);
      case Form::kVariable:
        return look_up(expression.text, scope);
      case Form::kCaptured:
        return scope.captured;
      case Form::kList:
        return collect(Kind::kList, expression.operands, scope);
      case Form::kTuple:
        return collect(Kind::kTuple, expression.operands, scope);
      case Form::kDict:
        return collect(Kind::kDict, expression.operands, scope);
      default:
        return operate(expression, evaluate(expression.operands[0], scope), scope);
    }
  }

  /// Evaluates an expression whose first operand is known.
  Value operate(const Expression& expression, const Value& first, const Scope& scope) {
    using Form = Expression::Form;
    const auto operand = [&](std::size_t index) { return evaluate(expression.operands[index], scope); };
    switch (expression.form) {
      case Form::kAttribute:
      case Form::kItem: {
        const bool dotted = expression.form == Form::kAttribute;
        const Value key = dotted ? Value::borrowed(expression.text) : operand(1);
        if (first.is(Kind::kLoop)) return loop_attribute(*scope_of(first).loop, key);
        return dotted ? attribute_of(first, key) : item_of(first, key);
      }
      case Form::kSlice: {
        const std::array bounds{operand(1), operand(2), operand(3)};
        return slice_of(first, bounds[0], bounds[1], bounds[2]);
      }
      case Form::kNot:
        return Value::boolean(!first.truth());
      case Form::kMinus:
        return negated(first);
      case Form::kPlus:
        return first.is(Kind::kFloat) ? first : Value::integer(first.whole());
      case Form::kAnd:
        return first.truth() ? operand(1) : first;
      case Form::kOr:
        return first.truth() ? first : operand(1);
      case Form::kChoice:
        return first.truth() ? operand(1) : expression.operands.size() > 2 ? operand(2) : Value();
      case Form::kArithmetic:
        return apply_operator(expression.operators[0], first, operand(1));
      case Form::kComparison:
        return Value::boolean(chain_holds(expression, first, scope));
      default:
        return call(expression, first, scope);
    }
  }

  Value collect(Kind kind, const std::vector<Expression>& operands, const Scope& scope) {
    Storage items;
    for (auto operand = operands.begin(); operand != operands.end(); ++operand) {
      const Value item = evaluate(*operand, scope);
      kind == Kind::kDict ? items.put(as_key(item), evaluate(*++operand, scope)) : items.push(item);
    }
    return Value::of(kind, std::move(items));
  }

  bool chain_holds(const Expression& chain, Value left, const Scope& scope) {
    for (std::size_t index = 0; index < chain.operators.size(); ++index) {
      Value right = evaluate(chain.operands[index + 1], scope);
      if (!apply_operator(chain.operators[index], left, right).truth()) return false;
      left = std::move(right);
    }
    return true;
  }

  /// Calls a filter or a test on `first`, or calls `first` itself.
  Value call(const Expression& expression, const Value& first, const Scope& scope) {
    Arguments arguments{expression.form == Expression::Form::kCall ? first.name() : std::string_view(expression.text)};
    const std::size_t first_named = expression.operands.size() - expression.keywords.size();
    for (std::size_t index = 1; index < expression.operands.size(); ++index) {
      Value value = evaluate(expression.operands[index], scope);
      if (index < first_named) {
        arguments.positional.push_back(std::move(value));
      } else if (const std::string& keyword = expression.keywords[index - first_named]; keyword != "**") {
        arguments.add_named(Value::borrowed(keyword), std::move(value));
      } else {
        const Value pairs = pairs_of(value);
        for (const Value& pair : pairs.items()) arguments.add_named(pair.items()[0], pair.items()[1]);
      }
    }
    line_ = expression.line;
    if (expression.form == Expression::Form::kFilter) return call_filter(first, arguments);
    if (expression.form == Expression::Form::kTest) return Value::boolean(call_test(first, arguments));
    if (first.is(Kind::kMethod)) return call_method(first.items()[0], arguments);
    if (first.is(Kind::kFunction)) return functions_.call(arguments);
    if (!first.is(Kind::kMacro)) refuse("cannot call {}", first.described());
    arguments.callee = first.definition().name;
    return call_macro(first.definition(), scope_of(first), arguments);
  }

  Value call_macro(const Statement& macro, const Scope& defined_in, const Arguments& arguments) {
    // No expression gives a macro without a scope, so that value can mark the arguments that are left out.
    const Value left_out = Value::macro(macro, 0);
    const auto is_left_out = [](const Value& value) { return value.is(Kind::kMacro) && value.scope() == 0; };
    std::vector<Parameter> parameters;
    parameters.reserve(macro.parameters.size());
    for (const std::string& name : macro.parameters) {
      Budget::spend_on_bytes(name.size() * (1 + arguments.named.size()));
      parameters.push_back({name, left_out});
    }
    std::vector<Value> values(parameters.size());
    arguments.bind(parameters, values);

    Scope scope(*this, &defined_in);
    for (std::size_t index = 0; index < values.size(); ++index) {
      const std::string_view name = parameters[index].name;
      scope.set(name, is_left_out(values[index]) ? Value::undefined(Value::borrowed(name)) : values[index]);
    }
    const std::size_t first_default = values.size() - macro.expressions.size();
    for (std::size_t index = first_default; index < values.size(); ++index) {
      if (is_left_out(values[index]))
        scope.set(parameters[index].name, evaluate(macro.expressions[index - first_default], scope));
    }
    Storage text;
    run(macro.blocks[0], scope, text);
    return Value::string(std::move(text));
  }

  const Value& input_;
  Functions functions_;
  int& line_;
  int depth_ = 0;
  int64_t scopes_made_ = 0;
  const Scope* newest_ = nullptr;
  Storage output_;
  std::vector<std::pair<std::size_t, std::size_t>> generated_;
  bool generating_ = false;
};

}  // namespace

Rendered interpret(const Tree& tree, const Value& variables, const std::tm& now, int& line) {
  return Interpreter(variables, now, line).render(tree.body);
}

}  // namespace lockstep::jinja
