# Lockstep for GPU clusters. UNTESTED: this recipe has not been built.
#   docker build --file Containerfile --tag lockstep .
ARG CUDA=13.0.0
FROM nvidia/cuda:${CUDA}-cudnn-devel-ubuntu24.04 AS build
RUN apt-get update && apt-get install --yes --no-install-recommends git dpkg-dev file
COPY . /source
RUN LOCKSTEP_CMAKE_FLAGS=-DLOCKSTEP_TESTS=OFF /source/scripts/build --cuda && cd /source/build && cpack -G DEB

FROM nvidia/cuda:${CUDA}-cudnn-runtime-ubuntu24.04
COPY --from=build /source/build/lockstep_*.deb /tmp/
# The verbs providers let NCCL use InfiniBand.
RUN apt-get update && apt-get install --yes --no-install-recommends /tmp/lockstep_*.deb ibverbs-providers openssh-client \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/*
ENTRYPOINT ["lockstep"]
