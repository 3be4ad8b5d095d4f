# NVIDIA's toolkit and libraries, on top of environment.yml. The scripts add it for `scripts/build --cuda` or a card,
# unless there is an nvcc already. It needs driver 525 or newer.
name: lockstep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=12.9
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-driver-dev
  - cuda-nvrtc-dev
  - cuda-nvtx-dev
  - libcublas-dev
  - libcudnn-dev=9
  - nccl=2
  - libboost-devel
