# Installs from the `make dist` archive and from a git clone, deletes the source, and builds the
# example project against each with Make, and with CMake for Make and for Ninja.
# Needs git, cmake, ninja and man.
PATH=${PATH#*:} # the installed hgc, not the built one
trap 'echo "install.sh: line $LINENO failed" >&2' ERR

# Checks that `build` makes PROGRAM, then does nothing, then follows a change to the graph.
check_project() {
    local program=$1 before
    shift
    "$@" > log
    before=$(stat -c %y "$program")
    "$@" > log
    [[ $(stat -c %y "$program") == "$before" && $(< log) != *[Cc]ompil* ]]
    touch scale_relu.json
    "$@" > log
    [[ $(stat -c %y "$program") != "$before" ]]
    # It reaches the loader, with the model inside it, whether or not there is a GPU.
    [[ $(HGC_HIP_LIBRARY=absent "./$program" 2>&1 || true) == *HGC_HIP_LIBRARY* ]]
    HGC_HIP_LIBRARY=$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --variable=simulator hgc) \
        "./$program"
}

check_installation() (
    prefix=$1
    "$prefix/bin/hgc" compile "$prefix/share/doc/hgc/examples/graphs/conv_bias_relu.json" \
        --arch gfx942 -o model.hgc
    "$prefix/bin/hgc" verify model.hgc --device sim
    [[ $(MANWIDTH=100 man --warnings -M "$prefix/share/man" hgc 2> warnings) == *--depfile* ]]
    [[ ! -s warnings && $(readelf -d "$prefix/lib/libhgc.so") == *'soname: [libhgc.so.1]'* ]]

    # The tutorial's commands, as they stand, in a copy of the examples.
    rm -rf tutorial
    mkdir tutorial
    cp -r "$prefix/share/doc/hgc/examples" tutorial
    awk '/^```/ { inside = $0 == "```sh"; next } inside' "$prefix/share/doc/hgc/docs/tutorial.md" |
        (cd tutorial && PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig \
            LD_LIBRARY_PATH=$prefix/lib bash -e > log)
    grep -q '^ran on gfx942' tutorial/log

    cd project || exit
    rm -rf build
    PKG_CONFIG_PATH=$prefix/lib/pkgconfig check_project build/scale_relu make
    for generator in 'Unix Makefiles' Ninja; do
        rm -rf build
        cmake -B build -G "$generator" -DCMAKE_PREFIX_PATH="$prefix" > log
        check_project build/scale_relu cmake --build build
        ctest --test-dir build --no-tests=error > log
    done
)

cp -r "$SOURCE/examples/project" .
install=(make --silent -j"$(nproc)" CFLAGS=-O0 install)

make --silent -C "$SOURCE" BUILD="$PWD" dist
tar -xzf hgc-*.tar.gz
"${install[@]}" -C hgc-*/ PREFIX="$PWD/from-archive"
if git -C "$SOURCE" rev-parse --verify --quiet HEAD > /dev/null 2>&1; then
    git clone --quiet "file://$SOURCE" clone
    diff <(git -C clone ls-files | sort) <(tar -tzf hgc-*.tar.gz | sed 's|^[^/]*/||; /\/$/d' | sort) |
        sed -n 's/^< /missing from the archive: /p' > missing || true
    cat missing >&2
    [[ ! -s missing ]]
    # Staged under DESTDIR, then moved, as a package would be.
    "${install[@]}" -C clone PREFIX=/usr DESTDIR="$PWD/staged here"
    cp -a 'staged here/usr' from-clone
    make --silent -C clone uninstall PREFIX=/usr DESTDIR="$PWD/staged here"
    [[ -z $(find 'staged here' ! -type d) ]]
else
    echo 'skipped the clone: this is not a git checkout'
fi
rm -rf hgc-* clone

for prefix in from-*; do
    check_installation "$PWD/$prefix"
done
