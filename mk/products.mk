# A longer run of the random products than `make test` has time for.
.PHONY: test-products
test-products: all $(BUILD)/tests
	HGC_PRODUCT_CASES=200 $(BUILD)/tests --filter 'products/random*'
