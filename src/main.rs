//! The `extdedup` command: flags, progress bars, signals and exit codes around the library.

#![deny(unsafe_code)]

mod cli;

fn main() -> std::process::ExitCode {
    cli::main()
}
