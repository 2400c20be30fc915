//! Fits address traces with periodic-linear loop nests.
