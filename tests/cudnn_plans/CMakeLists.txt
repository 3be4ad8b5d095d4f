# The real cuDNN plans the backend's graphs for cards that are only described.

# In a folder of its own, so that only this program's library path has it.
add_library(cardless_driver SHARED driver.cpp)
set_target_properties(cardless_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/driver")

add_executable(cudnn_plans_tests plans_test.cpp)
target_link_libraries(cudnn_plans_tests PRIVATE test_support lockstep_train lockstep_selftest lockstep_cuda_cudnn
                      nlohmann_json::nlohmann_json cardless_driver CUDA::cudart "${CUDA_nvrtc_LIBRARY}" "${CUDNN_LIBRARY}")
# Nothing refers to the driver: cuDNN asks for it by name, and gets the one that is already loaded.
target_link_options(cudnn_plans_tests PRIVATE LINKER:--no-as-needed)
lockstep_register_tests(cudnn_plans_tests LABELS cuda)
