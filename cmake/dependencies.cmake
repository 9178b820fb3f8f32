# Finds the required packages, and reports all missing ones in one error.
find_package(Threads REQUIRED)
find_package(fmt QUIET)
find_package(nlohmann_json QUIET)
find_package(CLI11 QUIET)
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(xxhash QUIET libxxhash>=0.8)
endif()

function(offramp_require name debian_package conda_package)
  if(NOT ${name}_FOUND)
    set(missing_debian_packages "${missing_debian_packages} ${debian_package}" PARENT_SCOPE)
    set(missing_conda_packages "${missing_conda_packages} ${conda_package}" PARENT_SCOPE)
  endif()
endfunction()

offramp_require(fmt libfmt-dev fmt)
offramp_require(nlohmann_json nlohmann-json3-dev nlohmann_json)
offramp_require(CLI11 libcli11-dev cli11)
offramp_require(PkgConfig pkg-config pkg-config)
offramp_require(xxhash libxxhash-dev xxhash)
if(SKBUILD)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  offramp_require(Python python3-dev python)
endif()

if(missing_debian_packages)
  message(FATAL_ERROR " Building Offramp needs packages that are not installed. Run one of:\n"
                      "   apt install${missing_debian_packages}\n"
                      "   conda install -c conda-forge${missing_conda_packages}")
endif()

# These libraries are compiled in, so their licenses accompany the binaries.
foreach(package libcli11-dev libfmt-dev libvkfft-dev libxxhash-dev nlohmann-json3-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION share/doc/offramp/licenses
          RENAME ${package} OPTIONAL)
endforeach()
