# All that builds and tests Lockstep for CPUs, without root. scripts/build makes it in build/env where it cannot use apt.
name: lockstep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc=14
  - gxx=14
  - conda-gcc-specs
  - sysroot_linux-64=2.28  # So that the program runs on Red Hat 8 and its kin.
  - cmake>=3.22
  - ninja
  - ccache
  - pkg-config
  - openmpi=5.0  # The scripts leave this line out where a cluster's own is on PATH.
  - onednn=3.*=omp*
  - cli11=2
  - fmt
  - nlohmann_json=3
  - zlib
  - libjpeg-turbo
  - libpng
  - libwebp-base
  - libtiff
  - libexif
  - libarchive
  - isa-l
  - libprotobuf
  - libsentencepiece
  - libonnx
  - pcre2
  - icu
  - gtest
  - gmock
  - strace
  - time
  - python=3.12
  - pip
