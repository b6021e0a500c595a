//! The `cargo-instrument` executable.

// walrus allocates from every thread at once, which the system allocator serves far more slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cargo_instrument::main()
}
