# Each fuzz_NAME.c is a libFuzzer program, and a short run of it is the test fuzz_NAME.
foreach(name header root segment)
    add_executable(fuzz_${name} fuzz_${name}.c)
    target_link_libraries(fuzz_${name} PRIVATE dfs_volume dfs_sim)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -runs=30000 -max_len=4200 -len_control=20)
    set_tests_properties(fuzz_${name} PROPERTIES LABELS fuzz TIMEOUT 600)
endforeach()
