# The commands that use the engine, with the emulator for a GPU. They land in this folder, and are never installed.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_library(emulated_engine OBJECT engine.c jobs.c)
add_custom_target(emulated)

function(dfs_emulated name main)
    add_executable(emulated-${name} ${PROJECT_SOURCE_DIR}/tools/${main})
    set_target_properties(emulated-${name} PROPERTIES OUTPUT_NAME ${name})
    target_link_libraries(emulated-${name} PRIVATE emulated_engine emulator_support dfs_cli ${ARGN})
    target_link_options(emulated-${name} PRIVATE
        LINKER:--wrap=dfs_engine_new,--wrap=dfs_engine_submit,--wrap=dfs_engine_complete)
    add_dependencies(emulated emulated-${name})
endfunction()

dfs_emulated(dynafs dynafs.c dfs_mount)
dfs_emulated(dynafs-mkfs mkfs.c dfs_volume)
dfs_emulated(dynafs-fsck fsck.c dfs_fsck)
dfs_emulated(dynafs-key key.c dfs_key)
dfs_emulated(dynafs-bench bench.c dfs_bench)

add_dependencies(mount_gpu emulated-dynafs emulated-dynafs-fsck)
target_compile_definitions(mount_gpu PRIVATE DYNAFS_EMULATED="${CMAKE_CURRENT_BINARY_DIR}")
add_dependencies(rotate_command emulated-dynafs-key)
target_compile_definitions(rotate_command PRIVATE DYNAFS_EMULATED="${CMAKE_CURRENT_BINARY_DIR}")
