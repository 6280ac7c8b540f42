# The long form of attention's tests: more random graphs (FIRST:COUNT), and every tuned kernel.
ATTENTION_SEEDS ?= 0:150

.PHONY: test-attention
test-attention: all $(BUILD)/tests
	HGC_ATTENTION_SEEDS=$(ATTENTION_SEEDS) $(BUILD)/tests --filter 'attention*/*'
