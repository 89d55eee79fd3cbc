# What "cmake --install" delivers beside the programs.
install(DIRECTORY man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 FILES_MATCHING PATTERN "*.1")
install(DIRECTORY man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man7 FILES_MATCHING PATTERN "*.7")
install(DIRECTORY man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man8 FILES_MATCHING PATTERN "*.8")
install(DIRECTORY docs TYPE DOC)
install(FILES README.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(PROGRAMS packaging/libexec/before-sleep packaging/libexec/updatedb-exclusion
        DESTINATION ${CMAKE_INSTALL_LIBEXECDIR}/dynafs)

# bash-completion loads a file by the name of the command.
get_property(programs TARGET programs PROPERTY MANUALLY_ADDED_DEPENDENCIES)
foreach(program ${programs})
    install(FILES packaging/completions/dynafs.bash
            DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ${program})
endforeach()

install(CODE "set(bindir \"${CMAKE_INSTALL_BINDIR}\")")
install(CODE "set(libexecdir \"${CMAKE_INSTALL_LIBEXECDIR}\")")
install(SCRIPT packaging/by-prefix.cmake)
