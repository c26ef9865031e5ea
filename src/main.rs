//! The `peri` binary.

fn main() -> std::process::ExitCode {
    periwinkle::cli::main()
}
