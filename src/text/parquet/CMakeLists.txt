# liblockstep_parquet.so, which the program loads when it meets a Parquet file. scripts/build puts Apache Arrow into
# build/arrow, and -DLOCKSTEP_ARROW=PREFIX names another.
set(LOCKSTEP_ARROW "${PROJECT_BINARY_DIR}/arrow" CACHE PATH "The folder with Apache Arrow's include and lib")
file(GLOB arrow_libraries CONFIGURE_DEPENDS "${LOCKSTEP_ARROW}/lib/libarrow.so*" "${LOCKSTEP_ARROW}/lib/libparquet.so*")
if(NOT arrow_libraries)
  return()
endif()

add_library(lockstep_parquet MODULE rows.cpp)
target_include_directories(lockstep_parquet PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_include_directories(lockstep_parquet SYSTEM PRIVATE "${LOCKSTEP_ARROW}/include")
target_compile_options(lockstep_parquet PRIVATE -O0)  # Nearly all of the run time is spent inside Arrow.
target_link_libraries(lockstep_parquet PRIVATE nlohmann_json::nlohmann_json ${arrow_libraries})
set_target_properties(lockstep_parquet PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}" INSTALL_RPATH "$ORIGIN"
                      UNITY_BUILD OFF)
add_dependencies(lockstep lockstep_parquet)
install(TARGETS lockstep_parquet LIBRARY DESTINATION lib/lockstep)
install(FILES ${arrow_libraries} DESTINATION lib/lockstep)
install(DIRECTORY "${LOCKSTEP_ARROW}/licenses/" DESTINATION share/doc/lockstep/arrow OPTIONAL)
