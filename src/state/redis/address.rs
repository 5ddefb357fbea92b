//! The URL that names a key on a Redis server.

use std::path::Path;

use redis::Client;
use redis::cluster_routing::Slot;
use url::Url;

use crate::error::{Result, display_path, usage};

#[derive(Clone)]
pub struct Address {
    pub(super) server: Url,
    pub key: String,
    /// Without the password.
    pub name: String,
    /// The user accepts that the server may evict the key.
    pub is_evictable: bool,
}

impl Address {
    /// `None` for a file's or a folder's name. Anything like a URL is not one: its password must
    /// not become a name on disk.
    pub fn parse(location: &Path) -> Result<Option<Self>> {
        let text = location.to_string_lossy();
        let Some((scheme, rest)) = text.split_once(':') else {
            return Ok(None);
        };
        let is_redis = ["redis", "rediss", "redis+unix"]
            .iter()
            .any(|known| scheme.eq_ignore_ascii_case(known));
        if !is_redis && (!rest.starts_with("//") || scheme.contains('/')) {
            return Ok(None);
        }
        let name = display_path(location);
        let malformed = |problem| {
            usage(format!(
                "{name}: {problem}; write redis://[USER:PASSWORD@]HOST:PORT/DB?key=NAME, rediss:// for TLS, or redis+unix:///SOCKET?key=NAME"
            ))
        };
        if is_redis && text.contains('#') {
            return usage(format!(
                "{name}: a # ends a URL; in a name or a password, write %23"
            ));
        }
        let server = Url::parse(&with_literal_query(&text))
            .ok()
            .filter(|url| is_redis && Client::open(url.clone()).is_ok());
        let Some(server) = server else {
            return malformed(
                "this is no Redis address (a password's / ? # and % need percent-escapes)",
            );
        };
        let (mut key, mut is_evictable) = (None, false);
        for (parameter, value) in server.query_pairs() {
            match (&*parameter, &*value) {
                ("key", _) if key.is_some() => return malformed("it names two keys"),
                ("key", _) => key = Some(value.into_owned()),
                ("evictable", "yes" | "no") => is_evictable = value == "yes",
                ("evictable", _) => return malformed("evictable is yes or no"),
                ("protocol", _) => {}
                ("db" | "user" | "pass", _) if server.scheme() == "redis+unix" => {}
                _ => {
                    return malformed(
                        "it has a parameter that means nothing here (a name's & is %26)",
                    );
                }
            }
        }
        match key.filter(|key| !key.is_empty()) {
            // Decoding has replaced the bad bytes, so different names would share a key.
            Some(key) if key.contains(char::REPLACEMENT_CHARACTER) => {
                malformed("its key is not UTF-8 (a name's % is %25)")
            }
            Some(key) => Ok(Some(Self {
                server,
                key,
                name,
                is_evictable,
            })),
            None => malformed("it names no key"),
        }
    }

    /// The name of another key, which a cluster keeps on the same node.
    pub fn key_beside(&self, suffix: &str) -> String {
        let tag = self
            .key
            .split_once('{')
            .and_then(|(_, rest)| rest.split_once('}'));
        match tag {
            Some((tag, _)) if !tag.is_empty() => format!("{}:{suffix}", self.key),
            // A tag cannot hold a brace, so a short one with the same slot stands in.
            _ if self.key.contains('}') => {
                let slot = Slot::for_key(&self.key);
                let twin = (0u32..)
                    .map(|number| number.to_string())
                    .find(|tag| Slot::for_key(tag) == slot);
                format!("{{{}}}{}:{suffix}", twin.unwrap_or_default(), self.key)
            }
            _ => format!("{{{}}}:{suffix}", self.key),
        }
    }
}

pub fn is_remote(location: &Path) -> Result<bool> {
    Address::parse(location).map(|address| address.is_some())
}

/// Escapes what a URL parser would change in the query: it reads `+` as a space, and drops tabs,
/// line breaks and trailing spaces.
fn with_literal_query(url: &str) -> String {
    let Some((place, query)) = url.split_once('?') else {
        return url.into();
    };
    let mut escaped = format!("{place}?");
    for character in query.chars() {
        match character {
            '+' | '\0'..=' ' => escaped += &format!("%{:02X}", character as u8),
            _ => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_message_holds_a_password() {
        for address in [
            "redis://:secret@127.0.0.1:1/0?key=k",
            "REDISS://user:secret@127.0.0.1:1/0",
            "redis://:sec/ret#secret@127.0.0.1:1?key=k",
            "redis+unix:///no/such.sock?key=k&pass=sec#secret",
            "redis:/:secret@127.0.0.1:1?key=k",
            "http://user:secret@127.0.0.1:1?key=k",
            "redis+unix:///no/such.sock?key=k&pass=secret&db=1",
            "redis+unix:///no/such.sock?key=k&password=sec@secret&secret",
            "redis://:secretpass=secret?secret@127.0.0.1:1?key=k",
        ] {
            let shown = Address::parse(address.as_ref())
                .map_or_else(|error| error.to_string(), |address| address.unwrap().name);
            assert!(!shown.contains("sec") && shown.contains("***"), "{shown}");
        }
    }

    #[test]
    fn a_key_is_taken_as_typed_or_refused() {
        let parse = |query| Address::parse(format!("redis://127.0.0.1:1?key={query}").as_ref());
        for (typed, key) in [
            ("c++", "c++"),
            ("a%20b%2B%23%26", "a b+#&"),
            ("a\tb ", "a\tb "),
            ("100%", "100%"),
            ("a=b?c/é'", "a=b?c/é'"),
            ("k&evictable=yes", "k"),
        ] {
            assert_eq!(parse(typed).unwrap().unwrap().key, key);
        }
        for typed in [
            "c#1",
            "c#",
            "%FF",
            "a&b",
            "a&key=b",
            "",
            "k&evictable=maybe",
        ] {
            assert!(
                matches!(parse(typed), Err(crate::Error::Usage(_))),
                "{typed}"
            );
        }
    }

    #[test]
    fn paths_are_no_addresses() {
        for path in ["seen", "a:b", "./redis://x", "redis"] {
            assert!(Address::parse(path.as_ref()).unwrap().is_none());
        }
    }
}
