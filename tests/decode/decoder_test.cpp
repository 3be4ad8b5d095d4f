#include "lockstep/decode/decoder.h"

#include <random>

#include "lockstep/backend/cpu/cpu_backend.h"
#include "lockstep/cluster/cluster.h"
#include "lockstep/config/config.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

constexpr int64_t kCapacity = 200;
constexpr Token kIdle = Continuer::kIdle;

std::vector<float> arbitrary_weights(const State& state) {
  const std::string& name = state.name;
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937 random(seed);
  std::vector<float> values(state.logical_shape.elements());
  for (float& value : values) value = std::normal_distribution(name.ends_with("gain") ? 1.F : 0.F, 0.2F)(random);
  return values;
}

class CachedDecoding : public testing::TestWithParam<std::string> {
 protected:
  CachedDecoding() {
    std::mt19937 random(1);
    for (Token& token : text) token = static_cast<Token>(random() % 70);
  }

  /// The logits after the last token, from the graph that trains, with no cache.
  std::vector<float> full_logits(std::span<const Token> tokens, std::span<const Token> source) const {
    StateTable states;
    Builder builder{states};
    const Scope scope(builder);
    const Value target = scope.transfer("tokens", i32({1, std::ssize(tokens)}));
    const std::vector results{
        (model.translates()
             ? model.as<Translator>()->forward(scope, scope.transfer("source", i32({1, std::ssize(source)})), target)
             : model.as<TextDecoder>()->forward(scope, {target}))
            .logits(scope)};
    const lockstep::Program program = plan_memory(std::move(builder.graph), *backend, results);
    Executor executor(*backend, states.bytes(), program.arena_bytes);
    for (const State& state : states) {
      const std::vector<float> weights = arbitrary_weights(state);
      if (state.kind == StateKind::kParameter) executor.write(state, std::as_bytes(std::span(weights)));
      if (state.type.dtype == DType::kI32)
        executor.write(state, std::as_bytes(state.name == "tokens" ? tokens : source));
    }
    executor.load(program)->run();
    const std::vector<float> logits = executor.read_floats(program, 0);
    const auto last_row = logits.end() - std::ssize(logits) / std::ssize(tokens);
    return {last_row, last_row + *model.vocabulary};
  }

  void expect_logits(const Decoder& decoder, int64_t sequence, std::span<const Token> tokens,
                     std::span<const Token> source = {}) const {
    EXPECT_THAT(logits_of(decoder, sequence),
                testing::Pointwise(testing::FloatNear(2e-5F), full_logits(tokens, source)))
        << "after " << tokens.size();
  }

  static std::vector<float> logits_of(const Decoder& decoder, int64_t sequence) {
    return {decoder.logits(sequence).begin(), decoder.logits(sequence).end()};
  }

  const Config config =
      Config::from_text(R"({"model": {"layers": 2, "heads": 4, "width": 40, "vocabulary": 70, "context": 200, )" +
                        GetParam() + R"(}, "data": {"type": "fake"}, "train": {"steps": 1}})");
  const TextModel& model = *config.model->as<TextModel>();
  Cluster cluster;
  std::unique_ptr<Backend> backend = cpu::make_backend({.threads = 1}, cluster);
  std::vector<Token> text = std::vector<Token>(kCapacity);
};

TEST_P(CachedDecoding, EqualsFullDecoding) {
  const DecodingPlan plan = plan_decoding(model, *backend, {1, kCapacity});
  Decoder decoder(plan, *backend, arbitrary_weights);
  // Through each mix of the two programs for prompts, and up to the last place.
  for (const std::size_t prompt : {197, 0, 139, 7, 40, 9}) {
    decoder.begin(0, std::span(text).first(prompt));
    for (std::size_t length = prompt + 1; length <= prompt + 3; ++length) {
      decoder.step({&text[length - 1], 1});
      expect_logits(decoder, 0, std::span(text).first(length));
    }
  }
}

TEST_P(CachedDecoding, ForksShareAPastAndThenPart) {
  const DecodingPlan plan = plan_decoding(model, *backend, {3, kCapacity});
  Decoder decoder(plan, *backend, arbitrary_weights);
  decoder.begin(1, std::vector{5, 6});
  decoder.fork(std::vector<int64_t>{1, 1, 1});
  decoder.step(std::vector{10, 11, 12});
  decoder.fork(std::vector<int64_t>{2, 0, 0});
  decoder.step(std::vector{20, 21, 22});
  expect_logits(decoder, 0, std::vector{5, 6, 12, 20});
  expect_logits(decoder, 1, std::vector{5, 6, 10, 21});
  expect_logits(decoder, 2, std::vector{5, 6, 10, 22});
}

TEST_P(CachedDecoding, GivesAPromptTheSameBitsBesideAnyOthers) {
  for (const DType precision : {DType::kF32, DType::kBF16}) {
    const DecodingPlan for_one = plan_decoding(model, *backend, {1, 52, precision});
    const DecodingPlan for_many = plan_decoding(model, *backend, {6, kCapacity, precision});
    Decoder alone(for_one, *backend, arbitrary_weights);
    Decoder together(for_many, *backend, arbitrary_weights);
    for (const std::size_t prompt : {3, 50}) {
      alone.begin(0, std::span(text).first(prompt));
      together.begin(0, std::span(text).last(150));
      together.begin(5, std::span(text).first(prompt));
      for (const Token token : {8, 9}) {
        alone.step({&token, 1});
        together.step(std::vector{1, 2, kIdle, kIdle, 3, token});
        EXPECT_EQ(logits_of(together, 5), logits_of(alone, 0));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Models, CachedDecoding,
    testing::Values(R"("type": "gpt")", R"("type": "llama", "kv_heads": 2, "tie_embeddings": false)",
                    R"("type": "llama", "kv_heads": 2, "sliding_window": 7)", R"("type": "modern_gpt", "logit_cap": 1)",
                    // Within its first chunk, hashed attention decodes exactly too.
                    R"("type": "reformer", "local_chunk": 6, "hashed_chunk": 200, "feed_forward_chunk": 16)"),
    [](const auto& info) {
      return std::vector<std::string>({"gpt", "llama", "llama_with_window", "modern_gpt", "reformer"}).at(info.index);
    });

class CachedTranslation : public CachedDecoding {};

TEST_P(CachedTranslation, EqualsFullDecodingForEachBeamOfEachSource) {
  const DecodingPlan plan = plan_decoding(model, *backend, {.sequences = 4, .capacity = 12, .source_capacity = 33});
  Decoder decoder(plan, *backend, arbitrary_weights);
  for (const std::size_t length : {33, 1, 16}) {
    const std::array<std::span<const Token>, 2> sources{std::span(text).first(length), std::span(text).last(17)};
    decoder.begin(0, sources[0]);
    decoder.begin(2, sources[1]);
    std::vector<std::vector<Token>> targets(4);
    for (Token step = 0; step < 12; ++step) {
      const std::vector<int64_t> parents =
          step % 2 == 0 ? std::vector<int64_t>{0, 0, 2, 2} : std::vector<int64_t>{1, 0, 3, 3};
      decoder.fork(parents);
      const std::vector before = targets;
      for (int beam = 0; beam < 4; ++beam) (targets[beam] = before[parents[beam]]).push_back(4 * step + beam);
      decoder.step(std::vector{4 * step, 4 * step + 1, 4 * step + 2, 4 * step + 3});
      for (int beam = 0; beam < 4 && step % 5 == 1; ++beam)
        expect_logits(decoder, beam, targets[beam], sources.at(beam / 2));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Models, CachedTranslation,
    testing::Values(R"("type": "seq2seq")",
                    R"("type": "seq2seq", "reversible": true, "attention": "local", "local_chunk": 3)"),
    [](const auto& info) { return info.index == 0 ? "plain" : "reversible_local"; });

}  // namespace
}  // namespace lockstep::test
