//! The planner on made-up profiles.
