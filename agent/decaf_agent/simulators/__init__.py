"""One small simulator for each surface that a GPU node shows."""
