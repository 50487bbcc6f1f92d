# A test double.

# Prints those of the flags that the HIP compiler takes.
test-flags-HIPCXX() {
	local flag
	for flag; do
		hipcc --offload-arch=gfx906 -nogpuinc -nogpulib -Werror "${flag}" -fsyntax-only \
			-x hip /dev/null &>/dev/null && printf '%s ' "${flag}"
	done
}
