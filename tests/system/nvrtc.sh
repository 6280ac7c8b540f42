# The benchmark graphs compile for sm_90, and the main set spills nothing to local memory. Needs
# NVRTC where hgc looks for it. SAMPLE=1 takes only the main set.
if hgc targets | grep '^NVRTC *none' > /dev/null; then
    echo 'skipped: NVRTC is not installed'
    exit
fi
sets=(main other)
[[ -z ${SAMPLE-} ]] || sets=(main)
for set in "${sets[@]}"; do
    for graph in "$SOURCE/bench/graphs/$set"/*.json; do
        hgc compile "$graph" --arch sm_90 -o model.hgc
        hgc inspect model.hgc --json 2> /dev/null | grep '"scratch_bytes"' | tr -dc '0-9\n' > sizes
        if [[ ! -s sizes ]] || { [[ $set == main ]] && grep -qv '^0$' sizes; }; then
            echo "$graph: bytes of local memory for each kernel: $(xargs < sizes)" >&2
            exit 1
        fi
    done
done

# ptxas says so if it has made each wgmma wait for the one before, which costs a third of the speed.
if ! command -v nvcc > /dev/null; then
    echo 'skipped the check that wgmmas overlap: nvcc is not installed'
    exit
fi
for type in half bfloat16; do
    cat > rounded.json << END
{"io_data_type": "$type", "intermediate_data_type": "$type",
 "tensors": [{"name": "a", "dims": [8192, 768]}, {"name": "b", "dims": [768, 3072]}, {"name": "y"}],
 "nodes": [{"type": "matmul", "a": "a", "b": "b", "c": "c"}, {"type": "gelu", "in_0": "c", "out_0": "y"}]}
END
    hgc compile rounded.json --arch sm_90 --schedule 'tile_m=128 tile_n=128 teams=2' -o model.hgc
    hgc inspect model.hgc --source 0 > kernel.cu
    nvcc -std=c++20 --fmad=false -gencode=arch=compute_90a,code=sm_90a -cubin -Xptxas -v kernel.cu 2> log
    if grep 'are serialized' log >&2; then exit 1; fi
done
