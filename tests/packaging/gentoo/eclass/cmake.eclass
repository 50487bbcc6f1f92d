# A test double. It gives CMake the settings that Gentoo's eclass does.

cmake_src_prepare() {
	default
	BUILD_DIR=${S}_build
}

cmake_src_configure() {
	[[ -n ${BUILD_DIR} ]] || die "cmake_src_prepare has not run"
	cmake -S "${S}" -B "${BUILD_DIR}" -G Ninja \
		-DCMAKE_INSTALL_PREFIX="${EPREFIX}/usr" -DCMAKE_INSTALL_LIBDIR="$(get_libdir)" \
		-DCMAKE_INSTALL_DOCDIR="${EPREFIX}/usr/share/doc/${PF}" -DBUILD_SHARED_LIBS=ON \
		-DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF \
		-DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_CXX_FLAGS_RELWITHDEBINFO= \
		"${mycmakeargs[@]}" || die
}

cmake_src_compile() {
	cmake --build "${BUILD_DIR}" || die
}

cmake_src_test() {
	ctest --test-dir "${BUILD_DIR}" --parallel "$(nproc)" --output-on-failure "$@" || die
}

cmake_src_install() {
	DESTDIR=${D} cmake --install "${BUILD_DIR}" || die
	einstalldocs
}

EXPORT_FUNCTIONS src_prepare src_configure src_compile src_test src_install
