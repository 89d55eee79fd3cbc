# The main job on a small tree: on the CPU, and with the emulator for a GPU, which must take some of the work.
set(job ${PROJECT_SOURCE_DIR}/scripts/main-job --files 300 --large 20000001 ${CMAKE_CURRENT_BINARY_DIR})
set(emulated $<TARGET_FILE_DIR:emulated-dynafs>)
add_test(NAME job_cpu COMMAND ${job} --engine cpu --programs $<TARGET_FILE_DIR:dynafs>)
add_test(NAME job_gpu COMMAND ${job} --engine gpu --programs ${emulated})
add_test(NAME job_auto COMMAND ${job} --engine auto --need-gpu --programs ${emulated})
add_test(NAME job_verdicts COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/test_verdicts.sh ${PROJECT_SOURCE_DIR}
    ${PROJECT_BINARY_DIR})
set_tests_properties(job_cpu job_gpu job_auto job_verdicts PROPERTIES LABELS job TIMEOUT 600 SKIP_RETURN_CODE 77)
