# The committed samples, their generator, and the second reader. docs/format.md describes them.
# The system's Python comes first, since the packaged modules are for that one.
find_program(DYNAFS_PYTHON python3 HINTS /usr/bin REQUIRED)
set(samples ${CMAKE_CURRENT_SOURCE_DIR}/samples)
set(reader ${PROJECT_SOURCE_DIR}/tests/reader)
add_compile_definitions(SAMPLES="${samples}" READER="${reader}" PYTHON="${DYNAFS_PYTHON}")

add_executable(format_generator generator.c bucket_sample.c listing.c loading.c rotation_sample.c)
target_link_libraries(format_generator PRIVATE bucket_support rotate_support)

add_executable(format_core test_core.c listing.c loading.c)
target_link_libraries(format_core PRIVATE bucket_support rotate_support)
add_test(NAME format_core COMMAND format_core)

add_executable(format_mounts test_mounts.c)
target_link_libraries(format_mounts PRIVATE mount_support)
add_test(NAME format_mounts COMMAND format_mounts)

add_test(NAME format_reader COMMAND ${DYNAFS_PYTHON} -B ${reader}/test_reader.py -v)
set_tests_properties(format_reader PROPERTIES ENVIRONMENT "GENERATOR=$<TARGET_FILE:format_generator>")

set_tests_properties(format_core format_mounts format_reader PROPERTIES LABELS format TIMEOUT 600)
