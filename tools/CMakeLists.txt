dfs_layer(dfs_cli cli dfs_header)
dfs_layer(dfs_mount mount dfs_cli dfs_fuse)
dfs_layer(dfs_bench bench dfs_cli m)
dfs_layer(dfs_fsck fsck dfs_cli dfs_check)

add_custom_target(programs)

function(dfs_command name main)
    add_executable(${name} ${main})
    target_link_libraries(${name} PRIVATE dfs_cli ${ARGN})
    add_dependencies(programs ${name})
    install(TARGETS ${name})
endfunction()

dfs_command(dynafs dynafs.c dfs_mount)
dfs_command(dynafs-mkfs mkfs.c dfs_volume)
dfs_command(dynafs-fsck fsck.c dfs_fsck)
dfs_command(dynafs-key key.c)
dfs_command(dynafs-bench bench.c dfs_bench)
