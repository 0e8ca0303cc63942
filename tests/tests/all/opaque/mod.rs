//! Values that a driver chooses and a program stores.

mod addresses;
mod descriptors;
mod groups;
