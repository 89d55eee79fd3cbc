# The Debian package: "cpack --config build/CPackConfig.cmake" makes it in the build folder.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${CMAKE_BINARY_DIR})
set(CPACK_PACKAGE_CONTACT "The dynafs contributors")
set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
set(CPACK_PACKAGE_DESCRIPTION
    "dynafs keeps a file tree in a folder of encrypted, append-only segments that show
no names, attributes or contents. It encrypts on the CPU, or on an NVIDIA GPU
if it was built with CUDA and the driver is installed.")
# The files are staged with DESTDIR, so that the units learn the prefix that they will really have.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
# This names each library that the programs link, so libipsec-mb is a dependency just when the build has it.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Users other than root mount through its fusermount3, which no library depends on. The versions are those
# that the build asks for: symbols alone allow older ones, and XXH3 gave other values before 0.8.
# A bucket's certificate is verified against ca-certificates, and a user's dynafs-lock.service runs dbus-monitor.
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "ca-certificates, dbus-bin, fuse3 (>= 3.14), libcurl4 (>= 7.88), libsqlite3-0 (>= 3.37), libxxhash0 (>= 0.8)")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libpam-mount, libsecret-tools")

# The package's files are gone by the time that it is purged, so postrm carries a copy of the script that it needs.
set(exclusion ${PROJECT_SOURCE_DIR}/packaging/libexec/updatedb-exclusion)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${exclusion})
file(READ ${exclusion} script)
string(REPLACE "set -eu\n" "set -eu\n[ \"$1\" = purge ] || exit 0\nset -- remove\n" script "${script}")
file(WRITE ${CMAKE_BINARY_DIR}/debian/postrm "${script}")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/debian/postinst
    ${PROJECT_SOURCE_DIR}/packaging/debian/triggers ${CMAKE_BINARY_DIR}/debian/postrm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
