"""The compiled ops: loading, calling, differentiating and vectorising them."""
