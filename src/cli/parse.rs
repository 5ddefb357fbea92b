//! Parses the command line, with what clap cannot know of how people type it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, CommandFactory, FromArgMatches};
use extdedup::{Error, Result, display_path};

use super::args::Cli;
use super::mistakes::explain_and_exit;

pub fn parse() -> Result<Cli> {
    let (command, mut arguments) = (Cli::command(), Vec::from_iter(std::env::args_os()));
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
    while let Some(option) = arguments
        .get(first_word)
        .and_then(|option| option.to_str())
        .filter(|option| option.starts_with('-'))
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
    let words = match arguments.get(first_word + 1) {
        Some(word) if subcommand.find_subcommand(word).is_some() => 2,
        _ if Path::new(&arguments[first_word]).exists() => return,
        _ => 1,
    };
    arguments[1..first_word + words].rotate_right(words);
}

/// Whether the next argument is the value of `option`, which may be several short ones.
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
    let inputs = indexes("inputs").zip(matches.get_many::<PathBuf>("inputs").into_iter().flatten());
    for (index, word) in inputs.skip(1).filter(|(_, word)| *word != "-") {
        if let Some(option) = ["except", "intersect"]
            .into_iter()
            .find(|&id| indexes(id).any(|value| value + 1 == index))
        {
            return Err(Error::Usage(format!(
                "{} follows the file of --{option}, and would be an input; say --{option} before each file, or name all inputs first",
                display_path(word)
            ).into()));
        }
    }
    Ok(())
}
