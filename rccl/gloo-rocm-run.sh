#!/bin/sh
# Runs a command with gloo_rocm's library in place of RCCL. CMake fills in the first two values.
#
# The command inherits any variable that the user has exported, so all names here have a prefix.
gloo_rocm_soname='@soname@'
gloo_rocm_directory='@directory@' # Absolute, or relative to this script.

usage() {
  printf '%s\n' "Usage: gloo-rocm-run COMMAND [ARG...]

Runs COMMAND, and all that it starts, with gloo_rocm's $gloo_rocm_soname in place of any other.
It puts that library first in LD_PRELOAD, puts its directory first in LD_LIBRARY_PATH, and sets
VLLM_NCCL_SO_PATH.

The exit status is that of COMMAND, or:
  2    the usage is wrong
  125  the library cannot be used
  126  COMMAND cannot be run
  127  COMMAND was not found"
}

# fail <status> <message>...
fail() {
  (shift && printf 'gloo-rocm-run: %s\n' "$*" >&2)
  exit "$1"
}

# put_first <entry> <list>: prints the list with the entry in front. It adds no empty entry, which
# the loader would take for the working directory.
put_first() {
  case $2 in
    "$1" | "$1":*) printf '%s' "$2" ;;
    *) printf '%s' "$1${2:+:$2}" ;;
  esac
}

case ${1-} in
  -h | --help) usage && exit ;;
  --) shift ;;
  -*) fail 2 "there is no option $1. Try gloo-rocm-run --help." ;;
esac
[ $# -gt 0 ] || fail 2 "no command was given. Usage: gloo-rocm-run COMMAND [ARG...]"

case $gloo_rocm_directory in
  /*) ;;
  *)
    gloo_rocm_script=$(readlink -f -- "$0") || fail 125 "readlink cannot resolve $0."
    gloo_rocm_directory=${gloo_rocm_script%/*}/$gloo_rocm_directory
    ;;
esac
[ -r "$gloo_rocm_directory/$gloo_rocm_soname" ] ||
  fail 125 "$gloo_rocm_directory/$gloo_rocm_soname is missing or unreadable. Install the library" \
    "with this script, and make a link to the script instead of a copy."
gloo_rocm_directory=$(cd -P "$gloo_rocm_directory" && pwd -P)
gloo_rocm_preload=$gloo_rocm_directory/$gloo_rocm_soname

case $gloo_rocm_directory in
  *[:\;\$]*)
    fail 125 "the loader cannot be given the directory $gloo_rocm_directory, because its name has" \
      "a colon, a semicolon or a dollar sign. Move the installation."
    ;;
  *' '*)
    # LD_PRELOAD splits at spaces, so the loader must search for the library. A search for the
    # soname would try the program's DT_RPATH first, but no other directory has this second name.
    gloo_rocm_preload=libgloo_rocm_rccl.so
    [ -r "$gloo_rocm_directory/$gloo_rocm_preload" ] ||
      fail 125 "$gloo_rocm_directory/$gloo_rocm_preload is missing. Make it a link to" \
        "$gloo_rocm_soname."
    ;;
esac

LD_PRELOAD=$(put_first "$gloo_rocm_preload" "${LD_PRELOAD-}")
LD_LIBRARY_PATH=$(put_first "$gloo_rocm_directory" "${LD_LIBRARY_PATH-}")
VLLM_NCCL_SO_PATH=$gloo_rocm_directory/$gloo_rocm_soname
export LD_PRELOAD LD_LIBRARY_PATH VLLM_NCCL_SO_PATH
exec "$@"
