# A dynafs whose disk and clock the mount tests control. It is never installed.
add_executable(dynafs-rigged ${PROJECT_SOURCE_DIR}/tools/dynafs.c rigged.c)
target_link_libraries(dynafs-rigged PRIVATE dfs_mount)
foreach(call write fdatasync clock_gettime dfs_volume_open)
    target_link_options(dynafs-rigged PRIVATE LINKER:--wrap=${call})
endforeach()
add_dependencies(mount_support dynafs-rigged)
target_compile_definitions(mount_support PRIVATE DYNAFS_RIGGED="$<TARGET_FILE:dynafs-rigged>")
