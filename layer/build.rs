//! The loader unloads layers with each instance, which would take the writer thread's code away from it.

fn main() {
    println!("cargo:rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
