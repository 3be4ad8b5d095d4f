#include "lockstep/replica/weights.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>

#include "lockstep/core/activity.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/ops/update.h"
#include "lockstep/optim/optimizer.h"
#include "replica/initial_values.h"

namespace lockstep {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

using Source = std::function<void(const std::string& name, int64_t offset, std::span<std::byte> piece)>;

/// The parameter to which a tensor of the optimizer belongs, such as "head.weight" for "head.weight.moment1".
std::string owner_of(const std::string& tensor) { return tensor.substr(0, tensor.rfind('.')); }

bool is_start(const std::string& tensor) { return tensor == start_name(owner_of(tensor)); }

/// The optimizer's state and the averages.
TensorTypes optimizer_tensors(const JobPlan& plan) {
  TensorTypes tensors;
  for (const State& state : plan.states) {
    if (state.is_saved() && !state.is_of_model()) tensors[state.name] = state.saved_type();
  }
  return tensors;
}

/// What a checkpoint holds of optimizer_tensors(). A start of 0 goes without saying.
TensorTypes optimizer_tensors_to_save(Replica& replica) {
  TensorTypes tensors = optimizer_tensors(replica.plan());
  std::erase_if(tensors, [&](const auto& tensor) {
    return is_start(tensor.first) &&
           replica.executor().read_scalar<int64_t>(replica.plan().states.at(tensor.first)) == 0;
  });
  return tensors;
}

/// Collective. The tensors of `wanted` that the checkpoint has, in the same type.
TensorTypes found_in(const Checkpoint* checkpoint, const TensorTypes& wanted, const Cluster& cluster) {
  std::vector<std::uint8_t> is_there(wanted.size());
  if (cluster.is_root()) {
    const TensorTypes& saved = checkpoint->optimizer().tensors();
    std::ranges::transform(wanted, is_there.begin(), [&](const auto& tensor) {
      return saved.contains(tensor.first) && saved.at(tensor.first) == tensor.second;
    });
  }
  cluster.broadcast(std::as_writable_bytes(std::span(is_there)));
  TensorTypes found;
  std::size_t index = 0;
  for (const auto& tensor : wanted) {
    if (is_there[index++] != 0) found.insert(tensor);
  }
  return found;
}

/// Describes some tensors for the log, such as "5 tensors (a, b, c, ...)".
std::string name_a_few(const std::set<std::string>& names) {
  constexpr int64_t kMostNamed = 3;
  const int64_t named = std::min(kMostNamed, std::ssize(names));
  return fmt::format("{} ({}{})", count_of(std::ssize(names), "tensor"),
                     fmt::join(names.begin(), std::next(names.begin(), named), ", "),
                     named < std::ssize(names) ? ", ..." : "");
}

/// Makes the `missing` state count its steps from now on, as Adam's bias correction needs, and says what starts afresh.
/// A missing average already is a copy of its weight.
void start_afresh(Replica& replica, const TensorTypes& missing) {
  const StateTable& states = replica.plan().states;
  std::set<std::string> without_state;
  std::set<std::string> without_average;
  for (const auto& tensor : missing) {
    const std::string owner = owner_of(tensor.first);
    if (tensor.first == reference_name(owner)) continue;  // It already is a copy of its weight.
    if (is_start(tensor.first) || states.find(owner) == nullptr || owner == tensor.first) continue;
    (tensor.first == average_name(owner) ? without_average : without_state).insert(owner);
  }
  const auto updates =
      replica.executor().read_scalar<int64_t>(states.at(kUpdateCounters), ops::PrepareUpdate::kUpdates);
  for (const std::string& parameter : without_state) {
    if (const State* start = states.find(start_name(parameter))) replica.executor().write_scalar(*start, updates);
  }
  if (!without_state.empty()) {
    log::warn("the checkpoint lacks this optimizer's state for {}, so that state starts afresh",
              name_a_few(without_state));
  }
  if (!without_average.empty()) {
    log::info("the checkpoint has no average of {}, so that average starts afresh", name_a_few(without_average));
  }
}

/// Writes those of a tensor's saved bytes, from `offset` on, that lie in this rank's share.
void keep_own_part(Replica& replica, const State& state, int64_t offset, std::span<const float> piece) {
  if (!state.holds_reals())
    return replica.executor().write(state, std::as_bytes(piece), offset / size_of(state.type.dtype));
  const int64_t first = offset / kFloatBytes;
  const int64_t begin = std::max(first, state.own_elements().begin);
  const int64_t end = std::min(first + std::ssize(piece), state.own_elements().end);
  if (begin >= end) return;
  const std::span<const float> values = piece.subspan(begin - first, end - begin);
  replica.executor().write_floats(state, values, begin);
  // Only rank 0 saves a tensor that is not sharded.
  const bool saves = replica.frozen_originals() && (state.is_sharded() || replica.plan().options.rank == 0);
  if (saves && state.is_of_model() && state.is_saved() && !state.is_nf4())
    replica.frozen_originals()->keep(state, begin, values);
}

/// Rank 0 gets each piece from `source`, and the ranks that hold it write it.
void distribute(Replica& replica, const Cluster& cluster, const TensorTypes& tensors, const Source& source) {
  std::vector<float> buffer(kPieceBytes / kFloatBytes);
  for (const auto& [name, type] : tensors) {
    const State& state = replica.plan().states.at(name);
    for (int64_t offset = 0; offset < type.bytes(); offset += kPieceBytes) {
      const auto piece = std::span(buffer).first(std::min(kPieceBytes, type.bytes() - offset) / kFloatBytes);
      cluster.on_root([&] { source(state.name, offset, std::as_writable_bytes(piece)); });
      cluster.broadcast(std::as_writable_bytes(piece));
      cluster.together([&] { keep_own_part(replica, state, offset, piece); });
    }
  }
}

void copy_piece(std::span<const float> whole, int64_t offset, std::span<std::byte> piece) {
  std::ranges::copy(std::as_bytes(whole).subspan(offset, piece.size()), piece.begin());
}

}  // namespace

void initialize_weights(Replica& replica, const Cluster& cluster, std::uint64_t seed) {
  const StateTable& states = replica.plan().states;
  // A share that no other rank holds is drawn by its holder, so that all ranks work at once. Replicas do not draw their
  // own, since hosts may differ in how they round a logarithm.
  TensorTypes replicated = model_tensors(states);
  TensorTypes unique;
  for (const State& state : states) {
    if (state.is_of_model() && state.is_sharded() && state.share.count == cluster.size())
      unique.insert(replicated.extract(state.name));
  }
  cluster.together([&] {
    std::vector<float> buffer;
    for (const Piece& piece : pieces_saved_by(cluster.rank(), unique, states)) {
      buffer.resize(piece.bytes / kFloatBytes);
      fill_initial(seed, states.at(piece.tensor), piece.offset, std::as_writable_bytes(std::span(buffer)));
      keep_own_part(replica, states.at(piece.tensor), piece.offset, buffer);
      activity::pulse();
    }
  });
  distribute(replica, cluster, replicated, [&](const std::string& name, int64_t offset, auto piece) {
    fill_initial(seed, states.at(name), offset, piece);
  });
  replica.round_weights();
}

void load_weights(Replica& replica, const Cluster& cluster, const SavedModel* model,
                  const std::set<std::string>& afresh, std::uint64_t seed, BaseModel* base) {
  std::vector<float> whole;
  distribute(replica, cluster, model_tensors(replica.plan().states),
             [&](const std::string& name, int64_t offset, auto piece) {
               const State& state = replica.plan().states.at(name);
               if (afresh.contains(state.name)) return fill_initial(seed, state, offset, piece);
               if (offset == 0) whole = model->read(state);
               if (offset == 0 && base != nullptr && state.is_of_base) base->note(name, whole);
               copy_piece(whole, offset, piece);
             });
  replica.round_weights();
}

void load_base(Replica& replica, const Cluster& cluster, const BaseModel* base) {
  const StateTable& states = replica.plan().states;
  TensorTypes tensors = model_tensors(states);
  std::erase_if(tensors, [&](const auto& tensor) { return !states.at(tensor.first).is_of_base; });
  std::vector<float> whole;
  distribute(replica, cluster, tensors, [&](const std::string& name, int64_t offset, auto piece) {
    if (offset == 0) whole = base->read(states.at(name));
    copy_piece(whole, offset, piece);
  });
}

void load_references(Replica& replica, const Cluster& cluster, const Checkpoint* checkpoint) {
  TensorTypes wanted;
  for (const State& state : replica.plan().states) {
    if (state.kind == StateKind::kReference) wanted[state.name] = state.saved_type();
  }
  if (wanted.empty() || !cluster.broadcast_flag(checkpoint != nullptr)) return;
  distribute(
      replica, cluster, found_in(checkpoint, wanted, cluster),
      [&](const std::string& name, int64_t offset, auto piece) { checkpoint->optimizer().read(name, offset, piece); });
}

void replace_weights(Replica& replica, const Cluster& cluster,
                     const std::map<std::string, std::vector<float>>& values) {
  TensorTypes tensors;
  for (const auto& entry : values) tensors[entry.first] = f32(replica.plan().states.at(entry.first).logical_shape);
  distribute(replica, cluster, tensors,
             [&](const std::string& name, int64_t offset, auto piece) { copy_piece(values.at(name), offset, piece); });
  replica.round_weights();
}

void restore_weights(Replica& replica, const Cluster& cluster, const Checkpoint* checkpoint) {
  const auto from = [&](const SafetensorsReader& (Checkpoint::*file)() const) -> Source {
    return
        [=](const std::string& name, int64_t offset, auto piece) { (checkpoint->*file)().read(name, offset, piece); };
  };
  distribute(replica, cluster, saved_model_tensors(replica.plan().states), from(&Checkpoint::model));
  replica.round_weights();

  TensorTypes wanted = optimizer_tensors(replica.plan());
  const TensorTypes found = found_in(checkpoint, wanted, cluster);
  distribute(replica, cluster, found, from(&Checkpoint::optimizer));
  std::erase_if(wanted, [&](const auto& tensor) { return found.contains(tensor.first); });
  start_afresh(replica, wanted);
}

CheckpointContents checkpoint_contents(Replica& replica) {
  return {saved_model_tensors(replica.plan().states), optimizer_tensors_to_save(replica),
          [&replica](const std::string& name, int64_t offset, std::span<std::byte> piece) {
            const State& state = replica.plan().states.at(name);
            if (!state.holds_reals()) return replica.executor().read(state, piece, offset / size_of(state.type.dtype));
            const std::span floats(reinterpret_cast<float*>(piece.data()), piece.size() / kFloatBytes);
            replica.executor().read_floats(state, floats, offset / kFloatBytes);
            if (replica.frozen_originals()) replica.frozen_originals()->restore(name, offset / kFloatBytes, floats);
          }};
}

std::vector<Piece> pieces_saved_by(int rank, const TensorTypes& tensors, const StateTable& states) {
  std::vector<Piece> pieces;
  for (const auto& [name, type] : tensors) {
    const State& state = states.at(name);
    if (rank >= state.share.count) continue;
    const ElementRange share = state.elements_of_share(rank);
    const int64_t end = share.end * size_of(type.dtype);
    for (int64_t offset = share.begin * size_of(type.dtype); offset < end; offset += kPieceBytes)
      pieces.push_back({name, offset, std::min(kPieceBytes, end - offset)});
  }
  return pieces;
}

std::vector<Piece> pieces_saved_by(int rank, const CheckpointContents& contents, const StateTable& states) {
  std::vector<Piece> pieces = pieces_saved_by(rank, contents.model, states);
  std::ranges::move(pieces_saved_by(rank, contents.optimizer, states), std::back_inserter(pieces));
  return pieces;
}

std::vector<float> read_whole(Replica& replica, const Cluster& cluster, const State& state) {
  std::vector<float> values(state.share.count * state.stored_type().shape.elements());
  const ElementRange own = state.own_elements();
  replica.executor().read_floats(state, std::span(values).subspan(own.begin, own.end - own.begin), own.begin);
  if (state.is_sharded()) cluster.gather_shares(std::as_writable_bytes(std::span(values)), state.share.group());
  values.resize(state.logical_shape.elements());
  return values;
}

}  // namespace lockstep
