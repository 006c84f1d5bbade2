#!/usr/bin/env bash
# Installs the programs that the tests need and this machine lacks.
#
#   setup.sh              everything
#   setup.sh TOOL [ARG]   one tool, and print where it is: `uv`, `python 3.14`, `mongodb`, ...
#
# To add a tool, write a `tool_NAME` function and call it from `tool_all`.
set -euo pipefail

TOOLS="$(cd "$(dirname "$0")/.." && pwd)/.tools"
PATH="$PATH:$TOOLS/bin"
mkdir -p "$TOOLS/bin"

have() { command -v "$1" >/dev/null; }

fail() {
    echo "setup: $*" >&2
    exit 1
}

# from_system "DEBIAN PACKAGES" "HOMEBREW PACKAGES"
# shellcheck disable=SC2086
from_system() {
    if have apt-get; then
        local sudo=sudo
        [ "$(id -u)" != 0 ] || sudo=
        $sudo apt-get update -qq
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $1
    elif have brew; then
        brew install $2
    else
        fail "install $1 with your package manager, then try again"
    fi
} >&2

# from_conda FOLDER PACKAGE...: installs conda-forge packages in .tools/FOLDER.
from_conda() {
    if have micromamba; then
        micromamba create --quiet --yes --prefix "$TOOLS/$1" --override-channels --channel conda-forge "${@:2}"
    else
        "$(tool_uv)" run --quiet --no-project --with py-rattler "$TOOLS/../scripts/conda_install.py" "$TOOLS/$1" "${@:2}"
    fi
} >&2

tool_uv() {
    if ! have uv; then
        python3 -m venv "$TOOLS/uv" >&2
        "$TOOLS/uv/bin/pip" install --quiet uv >&2
        ln -sf "$TOOLS/uv/bin/uv" "$TOOLS/bin/uv"
    fi
    command -v uv
}

find_python() {
    local python
    for python in "python$1" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1".*/bin/python "$TOOLS/python$1/bin/python"; do
        "$python" -c 'import sys; print(sys._base_executable)' 2>/dev/null && return
    done
    return 1
}

tool_python() {
    find_python "$1" && return
    from_conda "python$1" "python=$1"
    find_python "$1"
}

tool_cc() {
    have cc && have c++ || from_system "gcc g++" gcc
    command -v cc
}

tool_node() {
    if ! have node || ! have npm; then
        from_conda node nodejs
        ln -sf "$TOOLS/node/bin/node" "$TOOLS/node/bin/npm" "$TOOLS/bin"
    fi
    command -v node
}

find_postgresql() {
    local initdb
    for initdb in initdb /usr/lib/postgresql/*/bin/initdb "$TOOLS/postgresql/bin/initdb"; do
        command -v "$initdb" && return
    done
    return 1
}

tool_postgresql() {
    find_postgresql && return
    # Under root the server runs as another user, who may be unable to reach this folder.
    if [ "$(id -u)" = 0 ]; then from_system postgresql postgresql; else from_conda postgresql postgresql; fi
    find_postgresql
}

tool_mongodb() {
    if ! have mongod; then
        from_conda mongodb mongodb
        ln -sf "$TOOLS/mongodb/bin/mongod" "$TOOLS/bin/mongod"
    fi
    command -v mongod
}

tool_pdflatex() {
    have pdflatex || from_system texlive-latex-base texlive
    command -v pdflatex
}

tool_pdftotext() {
    have pdftotext || from_system poppler-utils poppler
    command -v pdftotext
}

tool_typst() {
    if ! have typst; then
        from_conda typst typst
        ln -sf "$TOOLS/typst/bin/typst" "$TOOLS/bin/typst"
    fi
    command -v typst
}

tool_chromium() {
    command -v google-chrome && return
    have chromium || from_system chromium chromium
    command -v chromium
}

tool_graphviz() {
    have dot || from_system graphviz graphviz
    command -v dot
}

tool_mpi() {
    [ -x "$TOOLS/mpi/bin/mpiexec" ] || from_conda mpi mpich
    echo "$TOOLS/mpi/bin/mpiexec"
}

tool_ip() {
    [ "$(uname)" != Linux ] || PATH="$PATH:/usr/sbin:/sbin" have ip || from_system iproute2 ""
}

tool_all() {
    cargo-fmt --version >/dev/null 2>&1 || rustup component add rustfmt
    cargo-clippy --version >/dev/null 2>&1 || rustup component add clippy
    tool_uv
    for version in 3.11 3.12 3.13 3.14 3.15; do tool_python "$version"; done
    tool_cc
    tool_node
    tool_postgresql
    tool_mongodb
    tool_pdflatex
    tool_pdftotext
    tool_typst
    tool_chromium
    tool_graphviz
    tool_mpi
    tool_ip
}

"tool_${1:-all}" "${@:2}"
