"""Reviews of landed work, and the fixes that follow from them."""
