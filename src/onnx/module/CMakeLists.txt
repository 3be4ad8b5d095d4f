# liblockstep_onnx.so, which the program loads for an export to ONNX. Without the ONNX library that export is refused.
find_path(ONNX_INCLUDE_DIR onnx/checker.h)
find_library(ONNX_LIBRARY onnx)
find_library(ONNX_MESSAGES_LIBRARY onnx_proto)
if(NOT ONNX_INCLUDE_DIR OR NOT ONNX_LIBRARY)
  return()
endif()

add_library(lockstep_onnx_module MODULE write.cpp)
target_include_directories(lockstep_onnx_module PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_include_directories(lockstep_onnx_module SYSTEM PRIVATE "${ONNX_INCLUDE_DIR}")
target_compile_definitions(lockstep_onnx_module PRIVATE ONNX_NAMESPACE=onnx ONNX_ML=1)
target_compile_options(lockstep_onnx_module PRIVATE -O0)
target_link_libraries(lockstep_onnx_module PRIVATE "${ONNX_LIBRARY}" "$<$<BOOL:${ONNX_MESSAGES_LIBRARY}>:${ONNX_MESSAGES_LIBRARY}>"
                      protobuf::libprotobuf)
set_target_properties(lockstep_onnx_module PROPERTIES OUTPUT_NAME lockstep_onnx LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
                      UNITY_BUILD OFF)
add_dependencies(lockstep lockstep_onnx_module)
install(TARGETS lockstep_onnx_module LIBRARY DESTINATION lib/lockstep)
