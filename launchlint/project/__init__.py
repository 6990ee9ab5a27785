"""Files, comments and workers. Nothing here knows what CUDA means."""
