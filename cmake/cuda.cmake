# Looks for all that the CUDA module needs, and sets LOCKSTEP_CUDA_FOUND.
set(LOCKSTEP_CUDA AUTO CACHE STRING "Build the CUDA module: AUTO, ON (fail without it) or OFF")
set(LOCKSTEP_CUDA_ARCHITECTURES all CACHE STRING "all, or a list such as 80;90")
set(LOCKSTEP_CUDA_FOUND OFF)
if(LOCKSTEP_CUDA STREQUAL "OFF")
  return()
endif()

macro(give_up_on_cuda cause)
  if(LOCKSTEP_CUDA STREQUAL "AUTO")
    message(NOTICE "Building for the CPU alone: ${cause}")
    return()
  endif()
  message(FATAL_ERROR "The CUDA module cannot be built: ${cause}")
endmacro()

find_program(LOCKSTEP_NVCC NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc HINTS $ENV{CUDA_HOME}/bin
             PATHS /usr/local/cuda/bin)
if(NOT LOCKSTEP_NVCC)
  give_up_on_cuda("there is no nvcc. For GPUs, load your cluster's CUDA module or install NVIDIA's cuda-toolkit, \
12 or 13, and put its bin folder on PATH.")
endif()
execute_process(COMMAND "${LOCKSTEP_NVCC}" --version OUTPUT_VARIABLE banner)
string(REGEX MATCH "release ([0-9]+)" release "${banner}")
set(cuda_major "${CMAKE_MATCH_1}")
if(NOT cuda_major GREATER_EQUAL 12)
  give_up_on_cuda("${LOCKSTEP_NVCC} is older than CUDA 12. Put a newer one first on PATH.")
endif()

file(REAL_PATH "${LOCKSTEP_NVCC}" toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
macro(find_nvidia_library name variable header package wheel)
  set(hints ${${variable}_ROOT} $ENV{${variable}_ROOT} "${toolkit}")
  find_path(${variable}_INCLUDE_DIR ${header} HINTS ${hints} PATH_SUFFIXES include)
  # NVIDIA's wheels have only the versioned file.
  find_library(${variable}_LIBRARY NAMES ${ARGN} HINTS ${hints} PATH_SUFFIXES lib lib64)
  if(NOT ${variable}_INCLUDE_DIR OR NOT ${variable}_LIBRARY)
    give_up_on_cuda("there is no ${name}. Load your cluster's module or install NVIDIA's package ${package}; or \
`pip install ${wheel}` and set ${variable}_ROOT to the folder that has its include and lib.")
  endif()
endmacro()
find_nvidia_library("cuDNN 9" CUDNN cudnn_graph.h libcudnn9-dev-cuda-${cuda_major} nvidia-cudnn-cu${cuda_major}
                    cudnn libcudnn.so.9)
find_nvidia_library(NCCL NCCL nccl.h libnccl-dev nvidia-nccl-cu${cuda_major} nccl libnccl.so.2)
file(STRINGS "${NCCL_INCLUDE_DIR}/nccl.h" has_allocator REGEX "ncclMemAlloc")
if(NOT has_allocator)
  give_up_on_cuda("the NCCL in ${NCCL_INCLUDE_DIR} is older than 2.19. Install a newer one, and set NCCL_ROOT to its folder.")
endif()

find_path(CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h PATHS "${PROJECT_BINARY_DIR}/cudnn-frontend/include" NO_DEFAULT_PATH)
if(NOT CUDNN_FRONTEND_INCLUDE_DIR)
  give_up_on_cuda("cuDNN's frontend headers have not been fetched. `scripts/build --cuda` fetches them.")
endif()

# A cluster's login node has no card to ask, and its nodes may differ.
set(LOCKSTEP_CUDA_SM ${LOCKSTEP_CUDA_ARCHITECTURES})
if(LOCKSTEP_CUDA_SM STREQUAL "all")
  execute_process(COMMAND "${LOCKSTEP_NVCC}" --list-gpu-code OUTPUT_VARIABLE known)
  set(LOCKSTEP_CUDA_SM "")
  foreach(sm 70 75 80 86 89 90 100 120)
    if(known MATCHES "sm_${sm}(\n|$)")
      list(APPEND LOCKSTEP_CUDA_SM ${sm})
    endif()
  endforeach()
endif()
# The newest is also kept as PTX, which the driver compiles for later cards.
list(SORT LOCKSTEP_CUDA_SM COMPARE NATURAL)
list(GET LOCKSTEP_CUDA_SM -1 newest)
list(TRANSFORM LOCKSTEP_CUDA_SM APPEND -real OUTPUT_VARIABLE CMAKE_CUDA_ARCHITECTURES)
list(APPEND CMAKE_CUDA_ARCHITECTURES ${newest}-virtual)

set(CMAKE_CUDA_COMPILER "${LOCKSTEP_NVCC}")
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
if(NOT LOCKSTEP_NVCC_WORKS)
  file(WRITE "${PROJECT_BINARY_DIR}/nvcc_probe.cu" "#include <span>\n__global__ void probe() {}\n")
  execute_process(COMMAND "${LOCKSTEP_NVCC}" -std=c++20 -ccbin "${CMAKE_CXX_COMPILER}" -c nvcc_probe.cu
                  WORKING_DIRECTORY "${PROJECT_BINARY_DIR}" RESULT_VARIABLE failed ERROR_VARIABLE complaint)
  if(failed)
    give_up_on_cuda("nvcc does not work with ${CMAKE_CXX_COMPILER}. Set CXX to a compiler that it supports.\n${complaint}")
  endif()
  set(LOCKSTEP_NVCC_WORKS ON CACHE INTERNAL "")
endif()
set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
enable_language(CUDA)
if(CMAKE_VERSION VERSION_LESS 3.25.2)  # It does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  list(APPEND CMAKE_CUDA_COMPILE_FEATURES cuda_std_20)
endif()
set(CMAKE_CUDA_STANDARD 20)
find_package(CUDAToolkit QUIET)
if(NOT TARGET CUDA::cublasLt OR NOT CUDA_nvrtc_LIBRARY)
  give_up_on_cuda("the CUDA toolkit in ${toolkit} lacks cuBLAS or NVRTC. Install NVIDIA's cuda-libraries-dev.")
endif()

# A kernel that spills registers, or keeps an array in local memory, fails the build. The lines are for the reports of
# compute-sanitizer and the profilers, and cost no speed.
set(LOCKSTEP_NVCC_FLAGS -lineinfo --expt-relaxed-constexpr --Werror=all-warnings
    -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
set(LOCKSTEP_CUDA_FOUND ON)
