//! Text for the user that each interface words with its own names for the options.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use super::option_name::{END, OptionName, START};

/// Text for the user, which may mention options.
///
/// As a string it names them as this library does. A program with its own names for them, such as
/// command-line flags, uses [`with_names`](Self::with_names).
#[derive(Clone, PartialEq, Eq)]
pub struct Message {
    /// Each option is still enclosed in its markers.
    template: Box<str>,
    text: Box<str>,
}

impl Message {
    /// The text, with each option as `spell` writes it.
    pub fn with_names(&self, spell: impl Fn(OptionName) -> String) -> String {
        fill(&self.template, spell)
    }

    /// For use within a longer message, which then mentions the same options.
    pub(crate) fn template(&self) -> &str {
        &self.template
    }
}

fn fill(mut template: &str, spell: impl Fn(OptionName) -> String) -> String {
    let mut text = String::new();
    while let Some((before, rest)) = template.split_once(START)
        && let Some((option, after)) = rest.split_once(END)
    {
        let option = match option.split_once('=') {
            Some((field, value)) => OptionName {
                field,
                value: Some(value),
            },
            None => OptionName {
                field: option,
                value: None,
            },
        };
        text.push_str(before);
        text.push_str(&spell(option));
        template = after;
    }
    text + template
}

impl From<String> for Message {
    fn from(template: String) -> Self {
        let text = fill(&template, |option| match option.value {
            Some(value) => format!("`{} = {value}`", option.field),
            None => format!("`{}`", option.field),
        });
        Self {
            template: template.into(),
            text: text.into(),
        }
    }
}

impl From<&str> for Message {
    fn from(template: &str) -> Self {
        String::from(template).into()
    }
}

impl Deref for Message {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl Borrow<str> for Message {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

/// So that it can be the cause within an `io::Error`.
impl std::error::Error for Message {}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::option_name::{QUOTE, RAW};
    use crate::error::quoted;

    #[test]
    fn options_are_respelled_and_a_users_text_is_not() {
        let user = quoted(b"\x01raw\x02 `raw`");
        let message = Message::from(format!("{user}: say {RAW} or {}", QUOTE.set("none")));
        assert_eq!(*message, format!("{user}: say `raw` or `quote = none`"));
        let flag = |option: OptionName| format!("--{}{}", option.field, option.value.unwrap_or(""));
        assert_eq!(
            message.with_names(flag),
            format!("{user}: say --raw or --quotenone")
        );
    }
}
