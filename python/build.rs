//! Puts the `extdedup` command where the wheel takes it from. `EXTDEDUP_COMMAND` may name a
//! command that is already built.

use std::env::{var, var_os};
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed=EXTDEDUP_COMMAND");
    println!("cargo::rerun-if-changed=../src");
    let out = PathBuf::from(var("OUT_DIR")?);
    let target = var("TARGET")?;
    let command = match var_os("EXTDEDUP_COMMAND") {
        Some(built) => built.into(),
        None => {
            // The build that runs this script holds the lock on its own target folder.
            let status = Command::new(var("CARGO")?)
                .args(["build", "--release", "--manifest-path", "../Cargo.toml"])
                .args(["--target", &target])
                .arg("--target-dir")
                .arg(out.join("command"))
                .status()?;
            if !status.success() {
                return Err("the extdedup command did not build".into());
            }
            out.join("command").join(target).join("release/extdedup")
        }
    };
    std::fs::copy(command, out.join("extdedup"))?;
    Ok(())
}
