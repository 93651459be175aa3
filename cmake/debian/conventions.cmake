# CPack runs this on the staged files. Debian compresses manual pages, and names the licence "copyright".
if(CPACK_GENERATOR STREQUAL DEB)
  set(share "${CPACK_TEMPORARY_DIRECTORY}/usr/share")
  execute_process(COMMAND gzip -9nr "${share}/man" COMMAND_ERROR_IS_FATAL ANY)
  file(COPY_FILE "${share}/doc/verbena/LICENSE" "${share}/doc/verbena/copyright")
endif()
