//! From the command line to the library, and from its result to an exit status.
//!
//! `parse` fills the structs of `args` and `flags`, which make a `Job`. `run` runs the job while a
//! `Monitor` draws its progress, and then prints the `summary`.

mod args;
mod bars;
mod bloom;
mod demo;
mod flags;
mod length_check;
mod monitor;
mod option_names;
mod parse;
mod run;
mod seen;
mod signals;
#[allow(unsafe_code)]
mod start_up;
mod stdio;
mod summary;
mod usage_errors;
mod values;

use std::process::ExitCode;

use clap::CommandFactory;
use extdedup::{Error, Result};

use self::args::{Cli, Command};
use self::option_names::with_flags;
use self::stdio::{print, say};

pub fn main() -> ExitCode {
    let (status, error) = match dispatch() {
        Ok(()) | Err(Error::OutputClosed) => return ExitCode::SUCCESS,
        Err(Error::Cancelled) => signals::die_of_signal(),
        Err(error @ Error::Usage(_)) => (2, error),
        Err(error) => (1, error),
    };
    say(&format!("extdedup: {}", with_flags(&error.message())));
    ExitCode::from(status)
}

fn dispatch() -> Result<()> {
    length_check::check_command_line_fits()?;
    let cli = parse::parse()?;
    match cli.command {
        None => cli.dedup.run(),
        Some(Command::Seen(seen)) => seen.run(),
        Some(Command::Bloom(bloom)) => bloom.run(),
        Some(Command::Demo(args)) => demo::run(&args),
        Some(Command::Generate(generate)) => generate.run(),
        Some(Command::Completions { shell }) => {
            let mut text = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "extdedup", &mut text);
            print(&text)
        }
        Some(Command::Man) => {
            let mut text = Vec::new();
            // Writing to a vector cannot fail.
            let _ = clap_mangen::Man::new(Cli::command()).render(&mut text);
            print(&text)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_option_that_a_message_can_name_is_a_flag() {
        let cli = Cli::command();
        let create = cli.find_subcommand("bloom").unwrap();
        let create = create.find_subcommand("create").unwrap();
        let mut flags = Vec::new();
        for arg in cli.get_arguments().chain(create.get_arguments()) {
            flags.extend(arg.get_long().map(|long| format!("--{long}")));
            flags.extend(arg.get_short().map(|short| format!("-{short}")));
        }

        let constants = include_str!("../error/option_name.rs").split("OptionName::new(\"");
        let mut options: Vec<_> = constants
            .skip(1)
            .map(|rest| (rest.split_once('"').unwrap().0, None))
            .collect();
        assert!(options.contains(&("no_header", None)));
        options.push(("occurring", Some("once")));
        for (field, value) in options {
            let flag = option_names::flag(field, value);
            assert!(flags.contains(&flag), "{field} is spelled {flag}");
        }
    }
}
