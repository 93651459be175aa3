# What is installed beside the programs and libraries, and the packages that CPack makes of it all.
include(CMakePackageConfigHelpers)

write_basic_package_version_file(verbena-config-version.cmake COMPATIBILITY SameMinorVersion
                                 ARCH_INDEPENDENT)
install(FILES cmake/verbena-config.cmake ${PROJECT_BINARY_DIR}/verbena-config-version.cmake
        DESTINATION lib/cmake/verbena)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/verbena)
install(DIRECTORY docs DESTINATION share/doc/verbena)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME verbena-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The Verbena authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "RDMA connection stack and software device in user space")
set(CPACK_PACKAGE_DESCRIPTION
    "Runs unmodified RDMA programs with no RDMA hardware, root or kernel module, and
says why a connection failed. The system's RDMA libraries stay as they are.")
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian/conventions.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "rdmacm-utils, ibverbs-utils, perftest")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_LIST_DIR}/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
