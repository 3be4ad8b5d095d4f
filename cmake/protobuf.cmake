# Defines the target `private_protobuf`, which gives generated messages their runtime.
#
# SentencePiece's shared library often holds an older copy of Protocol Buffers, and exports its symbols. Beside a second
# shared copy, one would run the other's code. So ours is linked whole into the program, and hidden there.
find_package(Protobuf CONFIG QUIET)  # Versions from 22 on need it, and Debian's has only CMake's own module.
add_library(private_protobuf INTERFACE)
if(Protobuf_FOUND)
  # These versions come with Abseil and no archive.
  target_link_libraries(private_protobuf INTERFACE protobuf::libprotobuf-lite)
else()
  find_package(Protobuf REQUIRED)
  find_library(PROTOBUF_LITE_ARCHIVE libprotobuf-lite.a REQUIRED)
  target_include_directories(private_protobuf SYSTEM INTERFACE ${Protobuf_INCLUDE_DIRS})
  target_link_options(private_protobuf INTERFACE "LINKER:--exclude-libs,libprotobuf-lite.a"
                      "LINKER:--whole-archive,${PROTOBUF_LITE_ARCHIVE},--no-whole-archive")
endif()
