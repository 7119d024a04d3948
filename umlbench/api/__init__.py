"""The public functions, which `umlbench` re-exports. They join the catalogue, the store and the scorer."""
