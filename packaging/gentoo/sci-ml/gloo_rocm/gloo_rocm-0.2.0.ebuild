# Copyright 2026 The gloo_rocm authors
# Distributed under the terms of the MIT License

EAPI=8

PYTHON_COMPAT=( python3_{12..14} )
ROCM_VERSION=7.0
inherit cmake cuda flag-o-matic python-any-r1 rocm

DESCRIPTION="Collective communication for CPUs and AMD GPUs"
# To publish this, fill in both addresses, and drop RESTRICT=fetch and pkg_nofetch.
HOMEPAGE="https://wiki.gentoo.org/wiki/No_homepage"
SRC_URI="${P}.tar.gz"

LICENSE="MIT"
SLOT="0/$(ver_cut 1-2)"
KEYWORDS="~amd64"
IUSE="cuda libfabric libuv mpi redis rocm ssl test"
REQUIRED_USE="
	?? ( cuda rocm )
	rocm? ( ${ROCM_REQUIRED_USE} )
"
RESTRICT="fetch !test? ( test )"

RDEPEND="
	cuda? ( >=dev-util/nvidia-cuda-toolkit-12:= )
	libfabric? ( sys-block/libfabric )
	libuv? ( dev-libs/libuv:= )
	mpi? ( virtual/mpi )
	redis? ( dev-libs/hiredis:= )
	rocm? ( >=dev-util/hip-${ROCM_VERSION}:= )
	ssl? ( >=dev-libs/openssl-3:= )
"
DEPEND="
	${RDEPEND}
	dev-cpp/cli11
	dev-cpp/nlohmann_json
	test? ( dev-cpp/gtest )
"
BDEPEND="
	test? (
		${PYTHON_DEPS}
		virtual/pkgconfig
		redis? ( dev-db/redis )
	)
"

DOCS=( README.md docs )

# These libraries are in a private directory, and must not satisfy another package's soname.
PROVIDES_EXCLUDE="libnccl.so.2 librccl.so.1"

pkg_nofetch() {
	einfo "Make the archive in a checkout of ${PN}, and move it to your DISTDIR:"
	einfo "  git archive --prefix=${P}/ --output=${P}.tar.gz HEAD"
}

pkg_setup() {
	use test && python-any-r1_pkg_setup
}

src_prepare() {
	# Otherwise cuda.eclass would take this phase.
	cmake_src_prepare
}

src_configure() {
	local mycmakeargs=(
		-DBUILD_BENCHMARK=ON
		-DBUILD_GLOO_COMPAT=ON
		-DBUILD_RCCL_COMPAT=ON
		-DBUILD_TEST=$(usex test)
		-DUSE_CUDA=$(usex cuda)
		-DUSE_LIBFABRIC=$(usex libfabric)
		-DUSE_LIBUV=$(usex libuv)
		-DUSE_MPI=$(usex mpi)
		-DUSE_REDIS=$(usex redis)
		-DUSE_ROCM=$(usex rocm)
		-DUSE_TCP_OPENSSL_LINK=$(usex ssl)
	)

	if use cuda; then
		cuda_add_sandbox
		local -x CUDAHOSTCXX="$(cuda_gccdir)/g++"
		local -x CUDAFLAGS=${NVCCFLAGS}
		[[ -n ${CUDAARCHS} ]] && mycmakeargs+=( -DGLOO_ROCM_ARCH="${CUDAARCHS}" )
	fi

	if use rocm; then
		local -x ROCM_PATH="${ESYSROOT}/usr"
		# Only the kernels go to ROCm's clang. The build itself keeps LTO away from them.
		local -x HIPFLAGS="$(test-flags-HIPCXX ${CXXFLAGS}) ${HIPFLAGS}"
		mycmakeargs+=(
			-DCMAKE_HIP_FLAGS_RELWITHDEBINFO=
			-DGLOO_ROCM_ARCH="$(get_amdgpu_flags)"
		)
	fi

	cmake_src_configure
}

src_test() {
	use cuda && cuda_add_sandbox -w
	use rocm && check_amdgpu

	# These tests need several GiB, job schedulers, network namespaces, or other distributions' tools.
	cmake_src_test --label-exclude 'large|launchers|network|packaging'
}

src_install() {
	cmake_src_install
	rm "${ED}/usr/share/doc/${PF}/LICENSE" || die
}
