//! A trace for people and other tools.
