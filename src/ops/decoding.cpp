#include "lockstep/ops/decoding.h"

#include "lockstep/core/error.h"

namespace lockstep::ops {
namespace {

template <class T>
CacheLayout check_cache(const InputTypes& in) {
  const TensorType& cache = in.floating(T::kCache, "the cache", 4);
  const TensorType& qkv = in.expect(T::kQkv, "the input", {cache.dtype, in[T::kQkv].shape});
  in.expect(T::kSequences, "sequences", i32(qkv.shape.without_back()));
  in.expect(T::kPositionIds, "positions", i32(qkv.shape.without_back()));
  const int64_t head_of_each_group = cache.shape[1] * cache.shape[3] / 2;
  if (cache.shape[3] % 2 != 0 || qkv.shape.back() % head_of_each_group != 0 ||
      qkv.shape.back() < 3 * head_of_each_group) {
    refuse("{} cannot be split into the heads of the cache {}", to_string(qkv), to_string(cache));
  }
  if (const TensorType& buckets = in[T::kBucketCache]; buckets.present()) {
    in.expect(T::kBucketCache, "the buckets' cache", i32(cache.shape.with_back(buckets.shape.back())));
  }
  return {cache.shape.begin(), qkv.shape.back()};
}

}  // namespace

Types WriteCache::infer(const InputTypes& in) const {
  const CacheLayout layout = check_cache<WriteCache>(in);
  if (in[kBucketCache].present()) {
    in.expect(kBuckets, "buckets", i32(in[kQkv].shape.with_back(layout.kv_heads * in[kBucketCache].shape.back())));
  }
  return {in[kCache], in[kBucketCache]};
}

Types CachedAttention::infer(const InputTypes& in) const {
  const CacheLayout layout = check_cache<CachedAttention>(in);
  if (window > 0 && in[kBucketCache].present()) refuse("hashed attention has no sliding window in decoding");
  in.expect(kOwners, "owners", i32({in[kCache].shape[0], layout.capacity}));
  return {{in[kQkv].dtype, in[kQkv].shape.with_back(layout.heads * layout.depth)}};
}

}  // namespace lockstep::ops
