#include "jinja/analysis.h"

#include <set>

#include "lockstep/core/error.h"

namespace lockstep::jinja {
namespace {

/// The names that one scope uses. Jinja binds names when it compiles: if a scope's first use of a name is an assignment
/// outside any `if`, and no scope around it uses the name, the input's variable is hidden from the scope's start.
/// A loop or a macro that reads the name before that assignment sees the difference.
class ScopeNames {
 public:
  ScopeNames(Tree& tree, int& line) : tree_(tree), line_(line) {}

  void analyse(Block& block) {
    visit(block, block, false);
    for (Statement* statement : inner_) {
      for (Block& body : statement->blocks) {
        ScopeNames names(tree_, line_);
        names.outer_ = this;
        names.in_macro_ = in_macro_ || statement->form == Statement::Form::kMacro;
        names.names_.insert(statement->parameters.begin(), statement->parameters.end());
        names.read_header(*statement, &body == statement->blocks.data());
        names.analyse(body);
      }
    }
  }

 private:
  bool knows(std::string_view name) const {
    return names_.contains(name) || (outer_ != nullptr && outer_->knows(name));
  }

  void read(const Expression& expression) {
    for (const Expression& operand : expression.operands) read(operand);
    if (expression.form != Expression::Form::kVariable) return;
    const std::string& name = expression.text;
    line_ = expression.line;
    if (name == "self" || (in_macro_ && !knows(name) && (name == "varargs" || name == "kwargs" || name == "caller")))
      refuse("the variable \"{}\" is not supported", name);
    tree_.reads_clock |= name == "strftime_now";
    names_.insert(name);
  }

  /// Reads the expressions of a statement that belong to the scope of its body.
  void read_header(const Statement& statement, bool is_first_block) {
    if (!is_first_block) return;
    if (statement.form != Statement::Form::kFor) {
      for (const Expression& expression : statement.expressions) read(expression);
      return;
    }
    read(statement.expressions[0]);
    names_.insert("loop");
    if (statement.expressions.size() < 3) return;
    ScopeNames condition(*this);  // The condition is a scope of its own, so the names that it reads are forgotten.
    condition.read(statement.expressions[2]);
  }

  void write(const std::string& name, Block& scope, bool in_branch) {
    if (!in_branch && !knows(name)) scope.hidden.push_back(name);
    names_.insert(name);
  }

  void write(const Expression& target, Block& scope, bool in_branch) {
    if (target.form == Expression::Form::kAttribute) return read(target);
    if (target.form == Expression::Form::kVariable) write(target.text, scope, in_branch);
    for (const Expression& part : target.operands) write(part, scope, in_branch);
  }

  void visit(Block& block, Block& scope, bool in_branch) {
    using Form = Statement::Form;
    for (Statement& statement : block.statements) {
      const Form form = statement.form;
      tree_.marks_generation |= form == Form::kGeneration;
      if (form == Form::kPrint || form == Form::kIf || form == Form::kFilter) {
        for (const Expression& expression : statement.expressions) read(expression);
      }
      if (form == Form::kFor || (form == Form::kSet && statement.blocks.empty())) read(statement.expressions[1]);
      if (form == Form::kSet) write(statement.expressions[0], scope, in_branch);
      if (form == Form::kMacro) write(statement.name, scope, in_branch);
      if (form == Form::kIf) {
        for (Block& branch : statement.blocks) visit(branch, scope, true);
      } else if (!statement.blocks.empty()) {
        inner_.push_back(&statement);
      }
    }
  }

  Tree& tree_;
  int& line_;
  const ScopeNames* outer_ = nullptr;
  bool in_macro_ = false;
  std::set<std::string_view> names_;
  std::vector<Statement*> inner_;  ///< The statements whose blocks are scopes of their own.
};

}  // namespace

void analyse(Tree& tree, int& line) { ScopeNames(tree, line).analyse(tree.body); }

}  // namespace lockstep::jinja
