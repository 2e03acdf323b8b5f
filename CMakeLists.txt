cmake_minimum_required(VERSION 3.26)
project(hive LANGUAGES C)

find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)

set(binding ${CMAKE_CURRENT_BINARY_DIR}/_native.c)
add_custom_command(
  OUTPUT ${binding}
  COMMAND Python::Interpreter -m cffi.gen_src read-sources hive._native api.h binding.h ${binding}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/native
  DEPENDS native/api.h native/binding.h)

set(sources native/tap.c native/readout.c native/encoder.c native/ngrams.c native/log.c native/forks.c native/spin.c)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$"
   AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  list(APPEND sources native/confine.c native/landlock.c native/seccomp.c)
else()
  list(APPEND sources native/unconfinable.c)
endif()
set_source_files_properties(${sources} native/hooks.c PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-Wshadow;-Wconversion")
# This obeys the pragmas that let a sum be vectorised. It links no OpenMP.
set_property(SOURCE native/encoder.c native/ngrams.c APPEND PROPERTY COMPILE_OPTIONS -O3 -fopenmp-simd)

python_add_library(_native MODULE WITH_SOABI USE_SABI 3.11 ${binding} ${sources})
target_include_directories(_native PRIVATE native)
target_link_libraries(_native PRIVATE m)
python_add_library(_hooks MODULE WITH_SOABI USE_SABI 3.11 native/hooks.c)
set_target_properties(_native _hooks PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
install(TARGETS _native _hooks DESTINATION hive)
install(DIRECTORY heads/ DESTINATION hive/heads)

# An installed package has no repository to ask, and a run's manifest names the commit.
if(NOT SKBUILD_STATE STREQUAL "editable" AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/.git)
  execute_process(
    COMMAND git describe --always --dirty --abbrev=40 --exclude=*
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    OUTPUT_FILE ${CMAKE_CURRENT_BINARY_DIR}/COMMIT)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/COMMIT DESTINATION hive)
endif()
