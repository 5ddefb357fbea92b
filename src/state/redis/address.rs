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
    /// The address for messages, without the password.
    pub name: String,
    /// The user accepts that the server may evict the key.
    pub is_evictable: bool,
}

impl Address {
    /// Returns `None` for the name of a file or a folder. Any other URL is an error and not a file
    /// name, because its password must not end up in a name on disk.
    pub fn parse(location: &Path) -> Result<Option<Self>> {
        let text = location.to_string_lossy();
        let Some((scheme, rest)) = text.split_once(':') else {
            return Ok(None);
        };
        let is_redis = ["redis", "rediss", "redis+unix"]
            .iter()
            .any(|known| scheme.eq_ignore_ascii_case(known));
        let is_url = rest.starts_with("//") && !scheme.contains('/');
        if !is_redis && !is_url {
            return Ok(None);
        }

        let name = display_path(location);
        if scheme.eq_ignore_ascii_case("rediss") && !cfg!(feature = "redis-tls") {
            return usage(format!(
                "{name}: this build of extdedup has no TLS; build it with the feature redis-tls"
            ));
        }
        if is_redis && text.contains('#') {
            return usage(format!(
                "{name}: a # ends a URL; in a name or a password, write %23"
            ));
        }
        let invalid = |problem| {
            usage(format!(
                "{name}: {problem}; write redis://[USER:PASSWORD@]HOST:PORT/DB?key=NAME, \
                 rediss:// for TLS, or redis+unix:///SOCKET?key=NAME"
            ))
        };
        let server = Url::parse(&with_literal_query(&text))
            .ok()
            .filter(|url| is_redis && Client::open(url.clone()).is_ok());
        let Some(server) = server else {
            return invalid(
                "this is no Redis address (a password's / ? # and % need percent-escapes)",
            );
        };

        let mut key = None;
        let mut is_evictable = false;
        for (parameter, value) in server.query_pairs() {
            match (&*parameter, &*value) {
                ("key", _) if key.is_some() => return invalid("it names two keys"),
                ("key", _) => key = Some(value.into_owned()),
                ("evictable", "yes" | "no") => is_evictable = value == "yes",
                ("evictable", _) => return invalid("evictable is yes or no"),
                ("protocol", _) => {}
                ("db" | "user" | "pass", _) if server.scheme() == "redis+unix" => {}
                _ => {
                    return invalid(
                        "it has a parameter that means nothing here (a name's & is %26)",
                    );
                }
            }
        }
        let Some(key) = key.filter(|key| !key.is_empty()) else {
            return invalid("it names no key");
        };
        // Decoding has replaced the bad bytes, so different names would share a key.
        if key.contains(char::REPLACEMENT_CHARACTER) {
            return invalid("its key is not UTF-8 (a name's % is %25)");
        }
        Ok(Some(Self {
            server,
            key,
            name,
            is_evictable,
        }))
    }

    /// The name of a related key, which a cluster keeps on the same node as this address's key.
    pub fn colocated_key(&self, suffix: &str) -> String {
        let key = &self.key;
        // If a key has a hash tag, `{...}`, a cluster chooses the node by the tag alone.
        let has_hash_tag = key
            .split_once('{')
            .and_then(|(_, rest)| rest.split_once('}'))
            .is_some_and(|(tag, _)| !tag.is_empty());
        if has_hash_tag {
            format!("{key}:{suffix}")
        } else if key.contains('}') {
            // A tag cannot contain a brace, so use a number that has the same slot as the key.
            let slot = Slot::for_key(key);
            let tag = (0u32..)
                .map(|number| number.to_string())
                .find(|tag| Slot::for_key(tag) == slot)
                .unwrap_or_default();
            format!("{{{tag}}}{key}:{suffix}")
        } else {
            format!("{{{key}}}:{suffix}")
        }
    }
}

pub fn is_remote(location: &Path) -> Result<bool> {
    Ok(Address::parse(location)?.is_some())
}

/// Escapes what a URL parser would change in the query: it reads `+` as a space, and drops tabs,
/// line breaks and trailing spaces.
fn with_literal_query(url: &str) -> String {
    let Some((server, query)) = url.split_once('?') else {
        return url.into();
    };
    let mut escaped = format!("{server}?");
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
    fn a_tls_address_needs_the_feature() {
        let parsed = Address::parse("rediss://127.0.0.1:1?key=k".as_ref());
        assert_eq!(parsed.is_ok(), cfg!(feature = "redis-tls"));
        if let Err(error) = parsed {
            assert!(error.to_string().contains("redis-tls"), "{error}");
        }
    }

    #[test]
    fn paths_are_not_addresses() {
        for path in ["seen", "a:b", "./redis://x", "redis"] {
            assert!(Address::parse(path.as_ref()).unwrap().is_none());
        }
    }
}
