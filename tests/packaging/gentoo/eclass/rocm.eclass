# A test double, with two of the targets.

[[ -n ${ROCM_VERSION} ]] || die "ROCM_VERSION must be set before inherit"
IUSE="amdgpu_targets_gfx90a amdgpu_targets_gfx1030"
ROCM_REQUIRED_USE="|| ( ${IUSE} )"

# A semicolon follows each name, the last too.
get_amdgpu_flags() {
	echo "${AMDGPU_TARGETS// /;};"
}

check_amdgpu() {
	[[ -w /dev/kfd ]] || die "there is no AMD GPU"
}
