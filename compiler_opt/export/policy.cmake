# Builds every target that follows with a compiler-opt policy. After project():
#
#   include(path/to/policy.cmake)
#
# Or, with no edit: cmake -DCMAKE_PROJECT_INCLUDE=/path/to/policy.cmake
#
# The plugin's path holds a digest of the policy. So a changed policy changes every compile's
# command, and neither an incremental build nor ccache can serve an old object.

include_guard(GLOBAL)

function(_compiler_opt_adopt folder saved in_link)
  set(compiler "${CMAKE_C_COMPILER}")
  set(compiler_id "${CMAKE_C_COMPILER_ID}")
  set(version "${CMAKE_C_COMPILER_VERSION}")
  if(NOT compiler_id)
    set(compiler "${CMAKE_CXX_COMPILER}")
    set(compiler_id "${CMAKE_CXX_COMPILER_ID}")
    set(version "${CMAKE_CXX_COMPILER_VERSION}")
  endif()
  if(NOT compiler_id STREQUAL "Clang" AND NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    message(WARNING "The compiler-opt policy is not used: it needs clang, and the compiler is "
                    "'${compiler_id}'. Include it after project(), and configure with clang.")
    return()
  elseif(NOT compiler_id STREQUAL "Clang")
    set(compiler "${CMAKE_CXX_COMPILER}")
    set(version "${CMAKE_CXX_COMPILER_VERSION}")
  endif()

  # With the saved policy and compiler-opt at hand, policy.so need not be committed.
  find_program(COMPILER_OPT compiler-opt NO_CMAKE_FIND_ROOT_PATH)
  set(rules "${folder}/${saved}/rules.txt")
  if(saved AND COMPILER_OPT AND EXISTS "${rules}")
    set(exports TRUE)
    set(inputs "${rules}" "${folder}/${saved}/policy.json")
  elseif(EXISTS "${folder}/policy.so")
    set(exports FALSE)
    set(inputs "${folder}/policy.so")
    if(saved AND EXISTS "${rules}")
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${rules}")
      if(NOT "${folder}/policy.so" IS_NEWER_THAN "${rules}")
        message(WARNING "${rules} is newer than policy.so, which is used as it is. Put "
                        "compiler-opt on PATH, or run its export_policy.")
      endif()
    endif()
  else()
    message(FATAL_ERROR "There is no ${folder}/policy.so. Put compiler-opt on PATH so that it "
                        "can be made, or run its export_policy.")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs})

  set(digest "${version}")
  foreach(input IN LISTS inputs)
    file(SHA256 "${input}" part)
    string(SHA256 digest "${digest}${part}")
  endforeach()
  string(SUBSTRING "${digest}" 0 16 digest)
  set(output "${CMAKE_BINARY_DIR}/compiler-opt/${digest}")
  if(NOT EXISTS "${output}/policy.so" AND exports)
    execute_process(
      COMMAND "${COMPILER_OPT}" export_policy "--policy_path=${folder}/${saved}"
              "--output_dir=${output}" "--clang_path=${compiler}"
      RESULT_VARIABLE status OUTPUT_QUIET)
    if(NOT status EQUAL 0)
      message(FATAL_ERROR "compiler-opt could not export ${folder}/${saved}; see above.")
    endif()
  elseif(NOT EXISTS "${output}/policy.so")
    file(COPY "${folder}/policy.so" DESTINATION "${output}")
  endif()

  foreach(language C CXX)
    add_compile_options(
      "$<$<COMPILE_LANG_AND_ID:${language},Clang>:-fpass-plugin=${output}/policy.so>")
  endforeach()
  if(in_link STREQUAL "AUTO")
    string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
    set(flags "${CMAKE_C_FLAGS} ${CMAKE_CXX_FLAGS} ${CMAKE_C_FLAGS_${type}} ${CMAKE_CXX_FLAGS_${type}}")
    set(in_link FALSE)
    if(CMAKE_INTERPROCEDURAL_OPTIMIZATION OR flags MATCHES "-flto")
      set(in_link TRUE)
      add_link_options(-fuse-ld=lld)
    endif()
  endif()
  if(in_link)
    add_link_options("LINKER:--load-pass-plugin=${output}/policy.so")
  endif()
endfunction()

_compiler_opt_adopt("${CMAKE_CURRENT_LIST_DIR}" "@SAVED_POLICY@" "@IN_LINK@")
