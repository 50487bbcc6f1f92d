# A test double.

[[ -n ${PYTHON_COMPAT[*]} ]] || die "PYTHON_COMPAT must be set before inherit"
PYTHON_DEPS="dev-lang/python:3.12"

python-any-r1_pkg_setup() {
	export PYTHON=python3
}

EXPORT_FUNCTIONS pkg_setup
