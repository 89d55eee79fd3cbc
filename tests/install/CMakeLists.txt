# Each test_NAME.sh is the test install_NAME. It is given the checkout and the build folder.
file(GLOB scripts CONFIGURE_DEPENDS test_*.sh)
foreach(script ${scripts})
    get_filename_component(stem ${script} NAME_WE)
    string(REGEX REPLACE "^test" install name ${stem})
    add_test(NAME ${name} COMMAND bash ${script} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
    set_tests_properties(${name} PROPERTIES LABELS install TIMEOUT 600 SKIP_RETURN_CODE 77)
endforeach()
