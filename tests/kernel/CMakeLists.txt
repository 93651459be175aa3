# The kernel back end on real drivers, with one boot of the guest for each.
foreach(driver rxe siw)
  add_test(NAME kernel_${driver} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/programs.sh ${driver}
                                         ${PROJECT_BINARY_DIR})
  set_tests_properties(kernel_${driver} PROPERTIES LABELS lab TIMEOUT 1200)
endforeach()
