//! Parsers for the values of flags.

use std::num::NonZeroUsize;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use extdedup::{Size, SpecialChar};

use super::option_names::with_flags;

/// One of a few names, which `--help` lists.
pub fn choice<T: Copy + Send + Sync>(
    choices: &'static [(&str, T)],
) -> impl TypedValueParser<Value = T> {
    let value_of = |chosen: String| {
        choices
            .iter()
            .find(|(name, _)| *name == chosen)
            .map(|&(_, value)| value)
            .ok_or("no such choice")
    };
    PossibleValuesParser::new(choices.iter().map(|(name, _)| name)).try_map(value_of)
}

pub fn cap(text: &str) -> Result<Size, String> {
    match text.parse::<Size>() {
        Ok(size) if size < Size::MIN_CAP => Err(format!("the least is {}", Size::MIN_CAP)),
        Ok(size) => Ok(size),
        Err(error) => Err(with_flags(&error.message())),
    }
}

pub fn delimiter(text: &str) -> Result<u8, String> {
    match text.parse::<SpecialChar>() {
        Ok(SpecialChar::Is(byte)) => Ok(byte),
        Ok(_) => Err("write one character; for whole lines say --format lines".into()),
        Err(error) => Err(with_flags(&error.message())),
    }
}

pub fn threads(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().or(Err("write a number from 1 up"))
}

pub fn count(text: &str) -> Result<u64, &'static str> {
    const EXPONENTS: [(char, u8); 5] = [('K', 3), ('M', 6), ('G', 9), ('B', 9), ('T', 12)];

    let text = text.replace('_', "").to_ascii_uppercase();
    // A float would round a large integer.
    if let Ok(exact) = text.parse() {
        return Ok(exact);
    }
    let scientific = EXPONENTS
        .iter()
        .find_map(|&(unit, exponent)| Some(format!("{}E{exponent}", text.strip_suffix(unit)?)));
    match scientific.unwrap_or(text).parse::<f64>() {
        Ok(number) if number.fract() == 0.0 && (0.0..1e19).contains(&number) => Ok(number as u64),
        _ => Err("write a whole number such as 1000, 100M or 4e9"),
    }
}

pub fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = match text.strip_suffix('%') {
        Some(percent) => percent.parse().map(|percent: f64| percent / 100.0),
        None => text.parse(),
    };
    rate.or(Err("write a share such as 0.01, 1e-6 or 1%"))
}
