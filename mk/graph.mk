# The graph fuzzer starts from the examples, those in the docs, and ../shared's graphs if present.
FUZZ_SEEDS_graph = examples/graphs ../shared/corpus/cudnn ../shared/corpus/hipdnn

.PHONY: graph-fuzz-seeds
fuzz/graph: graph-fuzz-seeds

graph-fuzz-seeds:
	@mkdir -p $(BUILD)/fuzz/graph
	@awk '/^```$$/ { out = "" } out { print > out } \
	    /^```json/ { out = "$(BUILD)/fuzz/graph/doc" ++n ".json" }' docs/nodes.md docs/graph-format.md
