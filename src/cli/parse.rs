//! Parses the command line, and handles two mistakes that clap would accept.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, CommandFactory, FromArgMatches};
use extdedup::{Error, Result, display_path};

use super::args::Cli;
use super::usage_errors::explain_and_exit;

pub fn parse() -> Result<Cli> {
    let command = Cli::command();
    let mut arguments: Vec<_> = std::env::args_os().collect();
    move_options_behind_subcommand(&command, &mut arguments);
    let mut matches = command
        .try_get_matches_from(arguments)
        .unwrap_or_else(|error| explain_and_exit(&error));
    refuse_stray_glob(&matches)?;
    Ok(Cli::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| explain_and_exit(&error)))
}

/// Turns `-q seen verify STORE` into `seen verify -q STORE`. Clap would take `seen` for an input.
fn move_options_behind_subcommand(command: &clap::Command, arguments: &mut [OsString]) {
    let mut first_word = 1;
    while let Some(option) = arguments.get(first_word).and_then(|word| word.to_str())
        && option.starts_with('-')
    {
        if option == "-" || option == "--" {
            return;
        }
        first_word += 1 + usize::from(value_follows(command, option));
    }
    let Some(subcommand) = arguments
        .get(first_word)
        .and_then(|word| command.find_subcommand(word))
    else {
        return;
    };
    let is_nested = arguments
        .get(first_word + 1)
        .is_some_and(|word| subcommand.find_subcommand(word).is_some());
    if !is_nested && Path::new(&arguments[first_word]).exists() {
        // The word is an input that happens to have a subcommand's name.
        return;
    }
    let words = if is_nested { 2 } else { 1 };
    arguments[1..first_word + words].rotate_right(words);
}

/// Whether the next argument is the value of `option`, which may be a cluster such as `-ik`.
fn value_follows(command: &clap::Command, option: &str) -> bool {
    let takes_value = |is_named: &dyn Fn(&Arg) -> bool| {
        command
            .get_arguments()
            .any(|arg| is_named(arg) && arg.get_action().takes_values())
    };
    if let Some(long) = option.strip_prefix("--") {
        return takes_value(&|arg| arg.get_long() == Some(long));
    }
    let first_with_value = option
        .char_indices()
        .skip(1)
        .find(|&(_, short)| takes_value(&|arg| arg.get_short() == Some(short)));
    first_with_value.is_some_and(|(at, _)| at + 1 == option.len())
}

/// The shell turns `--except bench/*` into one file to except, and more inputs.
fn refuse_stray_glob(matches: &ArgMatches) -> Result<()> {
    let indexes = |id| matches.indices_of(id).into_iter().flatten();
    let inputs = matches.get_many::<PathBuf>("inputs").into_iter().flatten();
    for (index, input) in indexes("inputs").zip(inputs).skip(1) {
        for option in ["except", "intersect"] {
            if input != "-" && indexes(option).any(|value| value + 1 == index) {
                let problem = format!(
                    "{} follows the file of --{option}, and would be an input; \
                     say --{option} before each file, or name all inputs first",
                    display_path(input)
                );
                return Err(Error::Usage(problem.into()));
            }
        }
    }
    Ok(())
}
