//! Keeps the library mapped once the loader is done with it, since it has threads and counts calls across instances.

fn main() {
    println!("cargo:rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
