#include "lockstep/text/bleu.h"

#include <nlohmann/json.hpp>

#include "support/files.h"

namespace lockstep::test {
namespace {

// scripts/peers/make_bleu.py made the file.
TEST(Bleu, AgreesWithSacrebleu) {
  const auto corpora = nlohmann::json::parse(read_file(source_path("tests/data/bleu.json")));
  ASSERT_EQ(corpora.size(), 16);
  for (const auto& corpus : corpora) {
    Bleu bleu;
    for (std::size_t line = 0; line < corpus["references"].size(); ++line)
      bleu.add(corpus["translations"][line], corpus["references"][line]);
    EXPECT_NEAR(bleu.score(), corpus["bleu"], 1e-9) << corpus;
  }
}

}  // namespace
}  // namespace lockstep::test
