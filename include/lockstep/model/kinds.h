#pragma once

#include "lockstep/core/path.h"
#include "lockstep/model/model.h"
#include "lockstep/model/preprocessing.h"
#include "lockstep/nn/tokens.h"

/// The kinds of model. Each kind reads the keys that all of its families share. An empty optional or list is filled in
/// from the data before any forward pass is built.
namespace lockstep {

/// The most chunks into which a layer or the loss is cut. Each chunk has its own nodes, and planning time grows faster
/// than linearly with their number.
constexpr int64_t kMostChunks = 1024;

/// What the kinds that tell classes apart have in common. Model::as() finds it too.
struct Classifier {
  explicit Classifier(Keys& keys);

  /// The class's name, or its number if it has no name.
  std::string name_of(int64_t label) const {
    return label < std::ssize(class_names) ? class_names[label] : std::to_string(label);
  }

  std::optional<int64_t> classes;
  std::vector<std::string> class_names;
  bool multi_label = false;  ///< Each class is present or not, whatever the others are.
};

class ImageClassifier : public Model, public Classifier {
 public:
  static constexpr ModelKind kKind = ModelKind::kImageClassifier;

  /// The layer whose output the head reads, and the head itself, which is one nn::head().
  static constexpr const char* kFeatureLayer = "pool";
  static constexpr const char* kHeadLayer = "head";

  explicit ImageClassifier(Keys& keys);

  /// Normalized images [N, H, W, C] -> logits [N, classes]
  virtual Value forward(const Scope& scope, Value images) const = 0;
  /// Whether the model takes small images as they are. If so, they are not enlarged by default.
  virtual bool is_for_small_images() const { return false; }

  /// u8[N, H, W, C] -> what forward() takes.
  Value normalize(const Scope& scope, Value images) const;

  TrainingDefaults training_defaults(bool fine_tunes) const override;
  void declare_parameters(const Scope& scope) const final;

  Preprocessing preprocessing;
  std::vector<double> pixel_mean;
  std::vector<double> pixel_deviation;
  double drop_path = 0;
};

/// The base class of the models of text.
class TextModel : public Model {
 public:
  TextModel(Keys& keys, int64_t usual_context);

  /// The size of a token's hidden state.
  virtual int64_t width() const = 0;
  bool translates() const;

  TrainingDefaults training_defaults(bool fine_tunes) const override;

  int64_t context = 0;      ///< The length of a sample.
  int64_t max_context = 0;  ///< The most tokens that the model takes at once.
  std::optional<int64_t> vocabulary;
  std::optional<Path> embedding_file;
};

/// Predicts each token from those before it.
class TextDecoder : public TextModel {
 public:
  static constexpr ModelKind kKind = ModelKind::kTextDecoder;

  explicit TextDecoder(Keys& keys, int64_t usual_context = 128) : TextModel(keys, usual_context) {}

  virtual nn::Readout forward(const Scope& scope, const nn::Tokens& tokens) const = 0;

  void declare_parameters(const Scope& scope) const final;
};

/// Reads a whole text, to classify it or to embed it. Ids are i32[N, T], and negative where they are padding.
class TextEncoder : public TextModel, public Classifier {
 public:
  static constexpr ModelKind kKind = ModelKind::kTextEncoder;
  /// The layer whose output is what encode() returns.
  static constexpr const char* kHiddenLayer = "hidden";

  explicit TextEncoder(Keys& keys);

  /// ids -> hidden states [N, T, C]
  virtual Value encode(const Scope& scope, Value ids) const = 0;
  /// Hidden states -> logits [N, classes]
  virtual Value read_out(const Scope& scope, Value hidden) const = 0;

  /// ids -> logits
  Value classify(const Scope& scope, Value ids) const;

  TrainingDefaults training_defaults(bool fine_tunes) const override;
  void declare_parameters(const Scope& scope) const final;

  std::string pooling;           ///< How a text's embedding is made of its hidden states: a value of `embed --pool`.
  bool has_unit_length = false;  ///< Whether that embedding is then normalized.
};

/// Predicts each token of a target from those before it, and from a whole source. Ids are i32[N, T], and negative where
/// they are padding.
class Translator : public TextModel {
 public:
  static constexpr ModelKind kKind = ModelKind::kTranslator;

  explicit Translator(Keys& keys) : TextModel(keys, /*usual_context=*/256) {}

  /// `target` is what the decoder reads: the start token, and then the translation.
  virtual nn::Readout forward(const Scope& scope, Value source, Value target) const = 0;
  /// For generating: encodes the source, and caches what the decoder will attend to.
  virtual void remember_source(const Scope& scope, Value source, const nn::Decoding& cache) const = 0;
  /// Continues the targets in the cache. See nn::recall() for `source`.
  virtual nn::Readout continue_target(const Scope& scope, Value ids, const nn::Decoding& target,
                                      const nn::Decoding& source) const = 0;

  TrainingDefaults training_defaults(bool fine_tunes) const override;
  void declare_parameters(const Scope& scope) const final;
};

/// Learns to carry out a search of a graph, one step at a time.
class GraphSearcher : public Model {
 public:
  static constexpr ModelKind kKind = ModelKind::kGraphSearcher;
  static constexpr int64_t kNodeFeatures = 2;

  struct Graph {
    Value features;  ///< [N, nodes, kNodeFeatures]
    Value edges;     ///< f32[N, nodes, nodes]: 1 between neighbours, and from a node to itself.
  };
  /// The state of a search, as logits or one-hot rows.
  struct Hints {
    Value reached;  ///< [N, nodes, 2]
    Value parents;  ///< [N, nodes, nodes]
  };

  explicit GraphSearcher(Keys& keys);

  /// One step of the search. All steps share weights, and a step after the search has ended must change nothing.
  virtual Hints step(const Scope& scope, const Graph& graph, const Hints& hints) const = 0;

  void declare_parameters(const Scope& scope) const final;

  int64_t evaluation_steps = 0;
};

}  // namespace lockstep
