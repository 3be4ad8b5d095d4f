// Conversations and preferences, from their files to `lockstep chat`.

#include <cmath>
#include <random>

#include "e2e/small_run.h"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;

class Chat : public SmallRun {
 protected:
  Chat() {
    scratch.write("c.json", R"({
      "model": {"type": "llama", "layers": 1, "heads": 2, "width": 32, "context": 128},
      "data": {"type": "chat", "train": "chat.jsonl", "eval_fraction": 0},
      "train": {"steps": 4, "batch_size": 3, "log_every": 1, "precision": "f32"}
    })");
  }

  static Json turns(const Words& texts) {
    Json messages = Json::array();
    for (const std::string& text : texts)
      messages.push_back({{"role", messages.size() % 2 == 0 ? "user" : "assistant"}, {"content", text}});
    return messages;
  }

  void write(const std::vector<Json>& records, const std::string& file = "chat.jsonl") const {
    std::string lines;
    for (const Json& record : records) lines += record.dump() + "\n";
    scratch.write(file, lines);
  }

  Outcome plan(const Words& settings = {}) const { return lockstep(Words{"plan", "c.json", "--json"} + set(settings)); }

  std::string example(const Json& record, const Words& settings = {}) const {
    write({record});
    return plan(settings).result()["example"]["text"];
  }

  /// The setting for a tokenizer with this template.
  std::string tokenizer_with(const std::string& source) const {
    fs::create_directories(scratch / "tokenizer");
    fs::copy_file(source_path("tests/data/tokenizers/gpt2.json"), scratch / "tokenizer/tokenizer.json",
                  fs::copy_options::overwrite_existing);
    scratch.write("tokenizer/chat_template.jinja", source);
    return "data.tokenizer=tokenizer";
  }
};

TEST_F(Chat, EveryFormTrainsTheSameTokens) {
  const std::string expected = "<|im_start|>user\nAdd\n1 2<|im_end|>\n<|im_start|>assistant\n[[3<|im_end|>\n]]";
  EXPECT_EQ(example({{"messages", turns({"Add\n1 2", "3"})}}), expected);
  EXPECT_EQ(example(Json::parse(
                R"({"conversations": [{"from": "human", "value": "Add\n1 2"}, {"from": "gpt", "value": "3"}]})")),
            expected);
  EXPECT_EQ(example({{"instruction", "Add"}, {"input", "1 2"}, {"output", 3}}), expected);
  EXPECT_EQ(example({{"instruction", "Add"}, {"context", "1 2"}, {"output", 3}}), expected);
  EXPECT_EQ(example({{"prompt", turns({"Add\n1 2"})}, {"completion", "3"}}), expected);
  scratch.write("chat.csv", "\xEF\xBB\xBF,instruction,input,output\r\n0,Add,1 2,3\r\n,,,\r\n");
  EXPECT_EQ(plan({"data.train=chat.csv"}).result()["example"]["text"], expected);

  EXPECT_EQ(example({{"prompt", "1 2 "}, {"completion", "3"}}), "1 2 [[3<|im_end|>]]");
  EXPECT_THAT(example({{"messages", turns({"a", "b"})}}, {"data.train_on=all"}),
              testing::StartsWith("<|im_start|>[[user"));
  Json messages = turns({"a", "b", "c", "d", "unanswered"});
  messages[1]["weight"] = 0;
  EXPECT_THAT(example({{"messages", messages}}), AllOf(Not(HasSubstr("[[b")), testing::EndsWith("[[d<|im_end|>\n]]")));
}

TEST_F(Chat, FindsTheAnswersInATemplateThatTreatsTheLastTurnSpecially) {
  const std::string tokenizer = tokenizer_with(
      "{% for m in messages %}{{ m.role }}:\n\n{% if loop.last and m.role == 'assistant' %}(hm){% endif %}"
      "{{ m.content | trim }}{{ m.tool_calls | tojson if m.tool_calls }}<|endoftext|>{% endfor %}"
      "{{ 'assistant:\n\n' if add_generation_prompt else '.' }}");
  Json messages = turns({"a", " b ", "c", "d"});
  messages[1]["tool_calls"] = Json::parse(R"([{"arguments": "{\"z\":1,\"a\":2}"}])");
  EXPECT_EQ(example({{"messages", messages}}, {tokenizer}),
            "user:\n\na<|endoftext|>assistant:\n\n[[b[{\"arguments\": {\"z\": 1, \"a\": 2}}]<|endoftext|>]]"
            "user:\n\nc<|endoftext|>assistant:\n\n[[(hm)d<|endoftext|>.]]");
}

TEST_F(Chat, BadRecordsAreRefusedOrCountedByTheirLine) {
  const Json good{{"messages", turns({"a", "b"})}};
  const auto refusal = [&](const std::string& record, const Words& settings = {}) {
    write({good, Json::parse(record)});
    return plan(settings).error();
  };
  EXPECT_THAT(refusal(R"({"messages": [{"role": "bot", "content": "x"}]})"),
              AllOf(HasSubstr("line 2 of"), HasSubstr("chat.jsonl: message 1"), HasSubstr(R"(role is "bot")")));
  EXPECT_THAT(refusal(R"({"messages": ["x"]})"), HasSubstr(R"(an object with "role" and "content")"));
  EXPECT_THAT(refusal(R"({"messages": "x"})"), HasSubstr("must be a list"));
  EXPECT_THAT(refusal(R"({"question": "x"})"), HasSubstr(R"(it has "question"; a conversation needs)"));
  EXPECT_THAT(refusal(R"({"instruction": "a", "Input": "b", "output": "c"})"), HasSubstr(R"(write that as "input")"));
  EXPECT_THAT(refusal(R"({"system": "s", "messages": [{"role": "system", "content": "t"}]})"), HasSubstr("remove one"));
  const std::string strict = tokenizer_with(
      "{% for m in messages %}{{ raise_exception('no system') if m.role == 'system' else m.content }}{% endfor %}");
  EXPECT_THAT(refusal(R"({"system": "s", "instruction": "a", "output": "b"})", {strict}),
              AllOf(HasSubstr("line 2 of"), HasSubstr("refuses it: no system")));
  for (const std::string call : {R"("tool_calls": [{"name": "f"}])", R"("function_call": {"name": "f"})"}) {
    EXPECT_THAT(
        refusal(R"({"messages": [{"role": "user", "content": "a"}, {"role": "assistant", )" + call + "}]}", {strict}),
        HasSubstr("does not print tool calls"));
  }
  const Json answer = Json::parse(R"([{"role": "assistant", "content": "b"}])");
  write({{{"question", "a"}, {"chosen", answer}, {"rejected", answer}}});
  EXPECT_THAT(plan({"data.type=preferences"}).error(), HasSubstr(R"(put the question under "prompt")"));

  const std::string too_long(200, 'x');
  write({good,
         {{"messages", turns({"a"})}},
         {{"messages", turns({"a", too_long})}},
         {{"messages", turns({too_long, "b"})}}});
  const Outcome outcome = lockstep(job({"train.steps=1"}));
  EXPECT_EQ(outcome.result()["dropped_samples"], 2);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("1 conversation with no answer dropped. The first is line 2"),
                                 HasSubstr("1 conversation cut to the 128 tokens"), HasSubstr("The first is line 4")));
}

TEST_F(Chat, ALossDoesNotDependOnNeighboursRanksOrAResume) {
  const std::vector<Json> records{{{"messages", turns({"a", "b"})}},
                                  {{"messages", turns({"a longer one", "and its answer", "c", "d"})}},
                                  {{"messages", turns({"e", "f g"})}}};
  write(records);
  const Words same{"train.reproducible=true", "train.micro_batch_size=1"};
  lockstep(job(same, "whole")).result();
  lockstep(job(same + Words{"train.shard_weights=true"}) + Words{"--stop-after", "2"}, 2).result();
  lockstep(job(same)).result();
  EXPECT_EQ(state("run"), state("whole"));
  // Here each turn of the ranks has a length of its own.
  lockstep(job({"train.micro_batch_size=1", "train.batch_size=5"}, "one")).result();
  lockstep(job({"train.micro_batch_size=1", "train.batch_size=5"}, "two"), 2).result();
  EXPECT_NEAR(metrics("one").back()["loss"], metrics("two").back()["loss"], 1e-4);

  const auto summed_loss = [&](const std::string& file) {
    const Json result = lockstep(Words{"eval", "run", file} + set({"train.micro_batch_size=3"})).result();
    return result["loss"].get<double>() * result["tokens"].get<double>();
  };
  double apart = 0;
  for (const Json& record : records) {
    write({record}, "one.jsonl");
    apart += summed_loss("one.jsonl");
  }
  EXPECT_NEAR(summed_loss("chat.jsonl"), apart, 1e-3);
}

TEST_F(Chat, ALongTailedSetHasUnderATenthOfPadding) {
  std::mt19937 random(0);
  std::lognormal_distribution<double> length(4.5, 1);
  for (const int count : {60, 2000}) {
    std::vector<Json> records(count);
    for (Json& record : records)
      record["messages"] = turns({"q", std::string(1 + static_cast<int>(length(random)), 'x')});
    write(records);
    const Words on_card{"plan", "c.json", "--json", "--gpu", "h100"};
    const Json result = lockstep(on_card + set({"model.context=2048", "train.batch_size=16"})).result();
    EXPECT_LT(result["padding"], 0.1) << count;
    EXPECT_EQ(result["micro_batch_size"] > 2, count > 1000);
  }
}

TEST_F(Chat, ARunKeepsTheDateThatItBeganWith) {
  write({{{"messages", turns({"a", "b"})}}});
  const Words dated{tokenizer_with("{{ strftime_now('%F') }}{% for m in messages %} {{ m.content }}{% endfor %}")};
  // These two zones are never on the same day.
  const auto in_zone = [&](const std::string& zone, const Words& arguments) {
    return run(Words{"env", "TZ=" + zone, program()} + arguments);
  };
  in_zone("AAA12", job(dated, "whole")).result();
  in_zone("AAA12", job(dated) + Words{"--stop-after", "2"}).result();
  const std::string date = read_file(newest_checkpoint("run") / "chat_date.txt");
  in_zone("BBB-14", job(dated)).result();
  EXPECT_EQ(read_file(newest_checkpoint("run") / "chat_date.txt"), date);
  in_zone("BBB-14", job(dated, "later")).result();
  EXPECT_NE(state("later"), state("run"));
}

TEST_F(Chat, AModelLearnsToAnswerWithItsHistoryAndComesBackFromAnExport) {
  write({{{"messages", turns({"a", "red", "and", "rose"})}}, {{"messages", turns({"b", "blue", "and", "sky"})}}});
  EXPECT_THAT(lockstep(job({"model.layers=2", "train.batch_size=2", "train.steps=150", "optimizer.learning_rate=0.01",
                            "train.log_every=150"}))
                  .err,
              HasSubstr("next: lockstep chat run"));
  lockstep({"export", "run", "out"}).result();
  const auto chat = [&](const std::string& input, const Words& arguments) {
    scratch.write("input.txt", input);
    return run(in_shell(R"("$@" <input.txt)") + Words{program(), "chat", "--threads", "1"} + arguments);
  };
  EXPECT_EQ(chat("a\r\n\r\nand\r\n", {"run"}).out, "red\nrose\n");
  EXPECT_EQ(chat("b\nand", {"out"}).out, "blue\nsky\n");
  EXPECT_THAT(chat("a\nb\n", {"run", "--context", "40"}).err, HasSubstr("the oldest turn is forgotten"));
  EXPECT_THAT(chat(std::string(200, 'a'), {"run"}).error(), HasSubstr("shorten it"));
  EXPECT_EQ(lockstep({"generate", "run", "--messages", "chat.jsonl"}).out, "rose\nsky\n");
  EXPECT_THAT(lockstep({"generate", "run", "--prompt", "a"}).err, HasSubstr("use `lockstep chat`"));
  EXPECT_THAT(chat("a", {source_path("tests/data/hub/llama"), "--tokenizer", "bytes"}).error(),
              HasSubstr("no chat template"));
}

TEST_F(Chat, TwoTextsAreAnsweredWithoutATemplateAsTheyWereTrained) {
  write({{{"prompt", "a"}, {"completion", "red"}}, {{"prompt", "c"}, {"completion", "blue"}}});
  lockstep(job({"train.batch_size=2", "train.steps=100", "optimizer.learning_rate=0.01", "train.log_every=100"}))
      .result();
  EXPECT_EQ(lockstep({"generate", "run", "--messages", "chat.jsonl"}).out, "red\nblue\n");
}

TEST_F(Chat, DpoStartsAtLn2AndKeepsItsReferenceThroughAResume) {
  write({{{"prompt", turns({"a"})}, {"chosen", "yes"}, {"rejected", "no"}},
         {{"chosen", turns({"b", "good"})}, {"rejected", turns({"b", "bad, and longer"})}}});
  const Words dpo{R"(data={"type": "preferences", "train": "chat.jsonl", "eval": "chat.jsonl"})", "train.loss_chunk=16",
                  "optimizer.learning_rate=0.01", "train.reproducible=true", "train.micro_batch_size=2"};
  const Json last = lockstep(job(dpo, "whole")).result()["eval"];
  const Json first = metrics("whole").front();
  EXPECT_NEAR(first["loss"], std::log(2), 1e-6);
  EXPECT_EQ(first["reward_margin"], 0);
  EXPECT_EQ(first["reward_accuracy"], 0);
  EXPECT_EQ(last["reward_accuracy"], 1);
  EXPECT_GT(last["reward_margin"], 0.1);
  EXPECT_EQ(lockstep({"eval", "whole", "--threads", "1"}).result(), last);

  lockstep(job(dpo + Words{"train.shard_optimizer=true"}) + Words{"--stop-after", "2"}, 2).result();
  lockstep(job(dpo)).result();
  EXPECT_EQ(state("run"), state("whole"));
}

}  // namespace
}  // namespace lockstep::test
