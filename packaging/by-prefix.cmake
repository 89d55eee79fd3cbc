# Runs at install time, for the files whose place or contents depend on the prefix.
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

# Debian's zsh looks in site-functions only under /usr/local.
if(prefix STREQUAL "/usr")
    set(functions vendor-completions)
else()
    set(functions site-functions)
endif()
file(INSTALL "${CMAKE_CURRENT_LIST_DIR}/completions/_dynafs" DESTINATION "${prefix}/share/zsh/${functions}")

# systemd looks for a bare command in a fixed path only, so the units name the program in full.
string(REPLACE "%" "%%" program "${bindir}/dynafs")

# A user's systemd looks in lib only under these two prefixes, but in share under ~/.local and XDG_DATA_DIRS.
if(prefix MATCHES "^/usr(/local)?$")
    set(user_units lib/systemd/user)
else()
    set(user_units share/systemd/user)
endif()
foreach(name dynafs@.service dynafs-snapshot@.service dynafs-snapshot@.timer)
    file(READ "${CMAKE_CURRENT_LIST_DIR}/${name}.in" unit)
    string(REPLACE [[@program@]] "${program}" unit "${unit}")
    foreach(folder lib/systemd/system ${user_units})
        set(path "${prefix}/${folder}/${name}")
        message(STATUS "Installing: $ENV{DESTDIR}${path}")
        file(INSTALL DESTINATION "${prefix}/${folder}" TYPE DIRECTORY FILES "")
        file(WRITE "$ENV{DESTDIR}${path}" "${unit}")
        file(CHMOD "$ENV{DESTDIR}${path}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
        list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${path}")
    endforeach()
endforeach()
