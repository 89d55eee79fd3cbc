# Runs at install time, for the two files whose place does not simply follow the prefix.
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
string(REGEX REPLACE "/$" "" prefix "${prefix}")
cmake_path(ABSOLUTE_PATH bindir BASE_DIRECTORY "${prefix}/")

# mount(8) looks for helpers in /sbin, which is /usr/sbin, and never in /usr/local/sbin.
if(prefix STREQUAL "/usr/local")
    set(sbindir /usr/sbin)
else()
    set(sbindir "${prefix}/sbin")
endif()
set(link "${sbindir}/mount.fuse.dynafs")
file(RELATIVE_PATH target "${sbindir}" "${bindir}/dynafs")
message(STATUS "Installing: $ENV{DESTDIR}${link}")
file(MAKE_DIRECTORY "$ENV{DESTDIR}${sbindir}")
file(CREATE_LINK "${target}" "$ENV{DESTDIR}${link}" SYMBOLIC)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${link}")

# Debian's zsh looks in site-functions only under /usr/local. CPack stages /usr under a folder of its own.
if(prefix MATCHES "/usr$")
    set(functions vendor-completions)
else()
    set(functions site-functions)
endif()
file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/completions/_dynafs" DESTINATION "${prefix}/share/zsh/${functions}")
