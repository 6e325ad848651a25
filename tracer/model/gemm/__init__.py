"""Matrix products: what a Tensile launch computes, and the grid and workspace that this needs."""
