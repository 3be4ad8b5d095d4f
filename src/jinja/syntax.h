#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/core/integer.h"

/// The syntax tree. The parser bounds its height, so any recursion over it is safe.
namespace lockstep::jinja {

enum class Operator : std::uint8_t {
  kEqual,
  kUnequal,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
  kAdd,
  kSubtract,
  kJoin,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
};

constexpr std::string_view symbol_of(Operator op) {
  constexpr std::array kSymbols{"==", "!=", "<", "<=", ">", ">=", "in", "not in",
                                "+",  "-",  "~", "*",  "/", "//", "%",  "**"};
  return kSymbols[static_cast<std::size_t>(op)];
}

/// Matching arguments to parameters takes quadratic time.
constexpr std::size_t kMostArguments = 256;

struct Expression {
  /// The comments give the operands.
  enum class Form : std::uint8_t {
    kNone,
    kBoolean,
    kInteger,
    kFloat,
    kString,
    kVariable,
    kList,
    kTuple,
    kDict,       ///< Keys and values in turn
    kAttribute,  ///< The object
    kItem,       ///< The object and the key
    kSlice,      ///< The object, start, stop and step
    kCall,       ///< The callee and the arguments
    kFilter,     ///< The input and the arguments
    kTest,       ///< The input and the arguments
    kNot,
    kMinus,
    kPlus,
    kAnd,
    kOr,
    kArithmetic,
    kComparison,  ///< One more than there are operators
    kChoice,      ///< The condition, the value if it holds, and perhaps the value otherwise
    kCaptured,    ///< None. Stands for the text of the body of a `set` or `filter` block.
  };

  Form form = Form::kNone;
  std::vector<Expression> operands;
  std::string text;  ///< A string, or the name of a variable, an attribute, a filter or a test.
  int64_t integer = 0;
  double real = 0;
  std::vector<Operator> operators;
  std::vector<std::string> keywords;  ///< The names of a call's last arguments. "**" unpacks a dictionary.
  int line = 0;
  int height = 0;
};

struct Statement;

struct Block {
  std::vector<Statement> statements;
  /// The variables that are undefined when the block's scope starts, even if the input has them.
  std::vector<std::string> hidden;
};

struct Statement {
  /// The comments give the expressions, and then the blocks.
  enum class Form : std::uint8_t {
    kPrint,       ///< The value, which is a string for the text between tags
    kIf,          ///< The conditions; a block for each, and perhaps one for `else`
    kFor,         ///< The target, the items and perhaps a condition; the body, and perhaps a block for `else`
    kSet,         ///< The target and the value; perhaps a body to capture
    kFilter,      ///< The value; the body to capture
    kMacro,       ///< The defaults of the last parameters; the body
    kGeneration,  ///< None; the body
    kBreak,
    kContinue,
  };

  Form form = Form::kPrint;
  int line = 0;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
  std::string name;  ///< A macro's.
  std::vector<std::string> parameters;
};

struct Tree {
  Block body;
  bool marks_generation = false;
  bool reads_clock = false;
};

}  // namespace lockstep::jinja
