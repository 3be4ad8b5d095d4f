#include "lockstep/jinja/template.h"

#include <nlohmann/json.hpp>

#include <random>
#include <thread>

#include "lockstep/core/error.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

using jinja::Json, jinja::Rejection, jinja::Rendered, jinja::Template;

constexpr std::tm kNow{
    .tm_sec = 5, .tm_min = 4, .tm_hour = 3, .tm_mday = 9, .tm_mon = 1, .tm_year = 125, .tm_yday = 39};

// scripts/peers/make_templates.py made the file.
Json expected_renderings() { return Json::parse(read_file(source_path("tests/data/templates.json"))); }

std::string text_of(const std::string& source, const Json& variables = Json::object()) {
  return Template(source, "chat.jinja").render(variables, kNow).text;
}

std::string refusal(const std::string& source, const Json& variables = Json::object()) {
  return refusal_of([&] { text_of(source, variables); });
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (; count > 0; --count) all += text;
  return all;
}

/// A template that starts `ns.x` at `first`, and then sets it to `next` many times.
std::string iterated(const std::string& first, const std::string& next, int count) {
  return "{% set ns = namespace(x=" + first + ") %}{% for i in range(" + std::to_string(count) +
         ") %}{% set ns.x = " + next + " %}{% endfor %}";
}

TEST(Jinja, RendersWhatTransformersDoes) {
  const Json expected = expected_renderings();
  ASSERT_GT(expected["cases"].size(), 40);
  for (const Json& one : expected["cases"]) {
    const std::string source = one["template"];
    const Rendered rendered = Template(source, source).render(expected["variables"], kNow);
    EXPECT_EQ(rendered.text, one["text"].get<std::string>()) << source;
    EXPECT_EQ(Json(rendered.generated), one["generated"]) << source;
  }
}

TEST(Jinja, SaysWhatATemplateUses) {
  const Template plain("generation {{ 'strftime_now' }} {# {% generation %} #}", "plain");
  EXPECT_FALSE(plain.marks_generation());
  EXPECT_FALSE(plain.reads_clock());
  const Template both("{% for m in x if strftime_now is defined %}{% generation %}{% endgeneration %}{% endfor %}",
                      "both");
  EXPECT_TRUE(both.marks_generation());
  EXPECT_TRUE(both.reads_clock());
}

TEST(Jinja, PassesOnATemplatesOwnException) {
  EXPECT_THAT([] { text_of("{{ raise_exception('Roles must ' ~ 'alternate') }}"); },
              testing::ThrowsMessage<Rejection>(testing::StrEq("Roles must alternate")));
}

TEST(Jinja, RefusesByNameAndLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"{% include 'other' %}", R"(the statement "include" is not supported)"},
      {"{% import 'other' as o %}", R"(the statement "import" is not supported)"},
      {"{% extends 'other' %}", R"(the statement "extends" is not supported)"},
      {"{% for x in y recursive %}{% endfor %}", R"(a "recursive" loop is not supported)"},
      {"{% macro f() %}{{ varargs }}{% endmacro %}", R"(the variable "varargs" is not supported)"},
      {"{{ 1 | wordwrap }}", R"(the filter "wordwrap" is not supported)"},
      {"{{ 1 is escaped }}", R"(the test "escaped" is not supported)"},
      {"{{ 'a'.zfill(2) }}", R"(the method "zfill" of a string is not supported)"},
      {"{{ '{:>3}'.format(1) }}", "the format field {:>3} names no argument, or is not supported"},
      {"{{ [].append(1) }}", R"(cannot call the undefined "append")"},
      {"{{ tool.name }}", R"(cannot read "name" of the undefined "tool")"},
      {"{{ 'a' + none }}", "cannot apply + to a string and None"},
      {"{{ 1 // 0 }}", "cannot divide by zero"},
      {"{{ 2 ** 63 }}", "integers of more than 64 bits are not supported"},
      {"{{ 1 | trim(side=1) }}", R"("trim" has no parameter "side")"},
      {"{% set g = [1] | select %}{{ g | first }}{{ g | first }}", "reading a generator twice is not supported"},
      {"{% set x %}{% generation %}{% endgeneration %}{% endset %}", R"("generation" within a macro)"},
      {"{% if x %}", R"(expected "endif", got the end of the template)"},
      {"{% if x %}{% endfor %}", R"(expected a statement or "endif", got "endfor")"},
      {"{% break %}", R"("break" is outside a loop)"},
      {"{{ 'a\n\n }}", "a string has no closing quote"},
      {"{{ (1 }}", R"x(expected ")", got "}")x"},
      {"\xFF", "the template is not valid UTF-8"},
  };
  for (const auto& [source, message] : cases)
    EXPECT_THAT(refusal("{{ 1 -}}\r\n{# a\n #}" + source), testing::StartsWith("chat.jinja: line 3: " + message));
}

TEST(Jinja, RefusesALoopOrAMacroThatOutlivesItsBlock) {
  EXPECT_THAT(refusal(iterated("0", "loop", 1) + "{{ ns.x.index }}"), HasSubstr("after its block has ended"));
  EXPECT_THAT(refusal("{% set ns = namespace() %}{% for i in [1] %}{% macro f() %}{{ i }}{% endmacro %}"
                      "{% set ns.f = f %}{% endfor %}{{ ns.f() }}"),
              HasSubstr("after its block has ended"));
}

TEST(Jinja, LimitsTheSource) {
  EXPECT_EQ(text_of(std::string(256 * 1024, 'a')).size(), 256 * 1024);
  EXPECT_THAT(refusal(std::string(256 * 1024 + 1, 'a')), HasSubstr("a template may have 256"));
  EXPECT_THAT(refusal("{{ f(" + repeated("1,", 257) + ") }}"), HasSubstr("more than 256 arguments"));
}

TEST(Jinja, LimitsTheNestingOfSyntax) {
  EXPECT_EQ(text_of("{{ " + repeated("(", 60) + "1" + repeated(")", 60) + repeated("+1", 199) + " }}"), "200");
  for (const char* opening : {"(", "[", "{1:", "f(", "x[", "-", "not ", "1 if 1 else ", "1 is eq ["})
    EXPECT_THAT(refusal("{{ " + repeated(opening, 10'000)), HasSubstr("nested more than 64 deep")) << opening;
  EXPECT_THAT(refusal(repeated("{% if 1 %}", 10'000)), HasSubstr("nested more than 64 deep"));
  EXPECT_THAT(refusal("{% set " + repeated("(", 10'000)), HasSubstr("nested more than 64 deep"));
  for (const char* link : {"+1", "~1", " or 1", ".a", "[0]", "()", "|e", " if 1", " is odd()"})
    EXPECT_THAT(refusal("{{ x" + repeated(link, 10'000) + " }}"), HasSubstr("nested more than 200 deep")) << link;
  EXPECT_EQ(text_of("{% if 0 %}" + repeated("{% elif 0 %}", 1000) + "{% else %}a{% endif %}"), "a");
}

TEST(Jinja, LimitsTheNestingOfValuesAndCalls) {
  for (const char* wrapped : {"[ns.x]", "{1: ns.x}", "{1: ns.x}.get"})
    EXPECT_THAT(refusal(iterated("0", wrapped, 1000)), HasSubstr("nested more than 100 deep")) << wrapped;
  EXPECT_THAT(refusal("", Json::parse("{\"a\":" + repeated("[", 100) + repeated("]", 100) + "}")),
              HasSubstr("nested more than 100 deep"));
  EXPECT_THAT(refusal("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), HasSubstr("nested more than 500 deep"));
  EXPECT_EQ(text_of(iterated("0", "namespace(x=ns.x)", 20'000)), "");
  EXPECT_EQ(text_of(iterated("0", "[ns]", 1) + "{{ ns.x[0].x == [ns] }}"), "True");
  EXPECT_THAT(refusal(iterated("0", "ns", 1) + "{{ ns }}"), HasSubstr("printing a namespace is not supported"));
}

TEST(Jinja, LimitsTheSteps) {
  const std::string large = "{% set s = 'a' * 2000 * 2000 %}";
  for (const std::string& source : {
           std::string("{% set r = range(9999) %}{% for i in r %}{% for j in r %}{% endfor %}{% endfor %}"),
           large + iterated("0", "'b' in s", 100),
           large + iterated("0", "s ~ ''", 100),
           iterated("0", "[ns.x, ns.x]", 90) + "{{ ns.x == ns.x }}",
       }) {
    EXPECT_THAT(refusal(source), HasSubstr("steps, the limit for this input")) << source;
  }
}

TEST(Jinja, LimitsTheMemory) {
  const std::string large = "{% set s = 'a' * 1000 * 1000 %}";
  for (const std::string& source : {
           std::string("{{ 'a' * 10 ** 9 }}"),
           std::string("{{ [1] * 10 ** 18 }}"),
           std::string("{{ [1] | tojson(indent=10 ** 9) }}"),
           iterated("'a'", "ns.x + ns.x", 100),
           iterated("[1]", "ns.x + ns.x", 100),
           large + iterated("[]", "ns.x + [s ~ i]", 20),
           large + "{% for i in range(20) %}{{ s }}{% endfor %}",
           large + "{{ s.replace('a', s) }}",
           large + "{{ s | list }}",
       }) {
    EXPECT_THAT(refusal(source), HasSubstr("output and values take more than 16")) << source;
  }
  EXPECT_THAT(refusal("{{ range(10 ** 9) }}"), HasSubstr("a range has more than 100,000 numbers"));
  EXPECT_THAT(refusal("{{ strftime_now('%99999Y') }}"), HasSubstr("strftime_now gives more than"));
}

TEST(Jinja, RaisesTheLimitsForLongConversations) {
  const Json message{{"content", std::string(20'000, 'a')}};
  const Json variables{{"messages", std::vector(1000, message)}};
  EXPECT_EQ(
      text_of("{% for m in messages %}{% for other in messages %}{% endfor %}{{ m.content }}{% endfor %}", variables)
          .size(),
      20'000'000);
}

TEST(Jinja, CountsEachInvalidByteOfTheInputAsACharacter) {
  EXPECT_EQ(text_of("{{ x | length }}{{ x | trim }}{{ x[-2] }}", {{"x", " \xFF\x80 "}}), "4\xFF\x80\x80");
}

TEST(Jinja, RendersOnSeveralThreadsAtOnce) {
  const Json expected = expected_renderings();
  const Json& one = expected["cases"][1];
  const Template shared(one["template"].get<std::string>(), "shared");
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int round = 0; round < 100; ++round)
        EXPECT_EQ(shared.render(expected["variables"], kNow).text, one["text"].get<std::string>());
    });
  }
}

TEST(Jinja, RendersOrRefusesMutatedTemplates) {
  const Json expected = expected_renderings();
  const Json& cases = expected["cases"];
  std::mt19937 random(1);
  const auto any_source = [&] { return cases[random() % cases.size()]["template"].get<std::string>(); };
  int rendered = 0;
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string source = any_source();
    const std::string donor = any_source();
    const std::size_t from = random() % donor.size();
    const std::string piece = donor.substr(from, random() % 8);
    const std::size_t at = random() % source.size();
    source.replace(at, random() % 8, piece);
    try {
      text_of(source, expected["variables"]);
      ++rendered;
    } catch (const Error& error) {
      ASSERT_EQ(error.status(), ExitStatus::kRefused) << source;
      ASSERT_THAT(error.what(), testing::StartsWith("chat.jinja: line ")) << source;
      ++refused;
    }
  }
  EXPECT_GT(rendered, 300);
  EXPECT_GT(refused, 300);
}

}  // namespace
}  // namespace lockstep::test
