# Compiles and loads 2 GiB of weights in each way that they can be changed, and holds the peak memory
# under 1 GiB. GIB=16 tries another size, and ONLY=NAME one case. Needs python3, and three times that
# size on disk.
python3 "$SOURCE/tests/system/large_weights.py" "${GIB:-2}" "${ONLY:-}"
