dfs_layer(dfs_kernels kernels Threads::Threads)

# Only these files may use the instructions, and each is entered after a check at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    set_source_files_properties(kernels/avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2")
    set_source_files_properties(kernels/avx512.c PROPERTIES COMPILE_OPTIONS "-mavx512bw;-mavx512dq;-mavx512vbmi")
    set_source_files_properties(kernels/clmul.c PROPERTIES COMPILE_OPTIONS "-mpclmul")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    set_source_files_properties(kernels/clmul.c PROPERTIES COMPILE_OPTIONS "-march=armv8-a+crypto")
endif()
