# `cpack -B build --config build/CPackConfig.cmake` makes a Debian package.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Offramp project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Offloads programs' BLAS, LAPACK and FFTW calls to a GPU")
set(CPACK_PACKAGE_DESCRIPTION "Runs unmodified programs on a GPU, a CPU worker or another node.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These are loaded at run time, so dpkg-shlibdeps cannot detect them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libopenblas0-pthread, libfftw3-double3, libfftw3-single3")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libclblast1, openmpi-bin, g++, gfortran")
include(CPack)
