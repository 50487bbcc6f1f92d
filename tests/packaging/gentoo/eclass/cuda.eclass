# A test double. Like Gentoo's eclass, it exports a phase that cmake.eclass needs.

: "${NVCCFLAGS:=-O2}"

cuda_gccdir() {
	dirname "$(type -P g++)"
}

cuda_add_sandbox() {
	addpredict /dev/nvidiactl
}

cuda_src_prepare() {
	export NVCCFLAGS
}

EXPORT_FUNCTIONS src_prepare
