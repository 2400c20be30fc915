//! Tests of the library through its public interface.

mod papers;
mod properties;
mod shapes;
mod support;
