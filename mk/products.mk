# A longer run of the random products than `make test` has time for.
.PHONY: test-products
test-products: all $(BUILD)/tests
	HGC_PRODUCT_CASES=200 $(BUILD)/tests --filter 'products/random*'

# The same for the random blocks that fuse across products (FIRST:COUNT).
BLOCK_SEEDS ?= 0:160

.PHONY: test-blocks
test-blocks: all $(BUILD)/tests
	HGC_BLOCK_SEEDS=$(BLOCK_SEEDS) $(BUILD)/tests --filter 'random_blocks/*'
