//! vktape among its neighbours: the loader, other layers and tools, window systems, and the file system.

mod activation;
mod doctor;
mod installing;
mod layers;
mod settings;
mod wayland;
