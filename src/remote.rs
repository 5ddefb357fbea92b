//! A key on a Redis server or cluster: its address, and a connection that mends itself.

use std::io;
use std::path::Path;
use std::time::Duration;

use redis::cluster::ClusterClient;
use redis::cluster_routing::Slot;
use redis::{Client, Cmd, ConnectionLike, FromRedisValue, RedisError, RedisResult};
use url::Url;

use crate::budget::MIB;
use crate::error::{Error, Result, display_path, printable, usage};

/// The client's code and buffers, with TLS and the system's certificates.
pub const MEMORY: usize = 2 * MIB;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

/// The waits before each new try after a connection has dropped, in milliseconds.
const RETRY_WAITS: [u64; 6] = [0, 50, 200, 1000, 2000, 4000];

#[derive(Clone)]
pub struct Address {
    server: Url,
    pub key: String,
    /// Without the password.
    pub name: String,
}

impl Address {
    /// `None` for a file's or a folder's name. Anything like a URL is not one: its password must
    /// not become a name on disk.
    pub fn parse(location: &Path) -> Result<Option<Self>> {
        let text = location.to_string_lossy();
        let Some((scheme, rest)) = text.split_once(':') else { return Ok(None) };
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
        let server =
            Url::parse(&text).ok().filter(|url| is_redis && Client::open(url.clone()).is_ok());
        let Some(server) = server else {
            return malformed(
                "this is no Redis address (a password's / ? # and % need percent-escapes)",
            );
        };
        let is_known = |parameter: &str| {
            matches!(parameter, "key" | "protocol")
                || (server.scheme() == "redis+unix" && matches!(parameter, "db" | "user" | "pass"))
        };
        if !server.query_pairs().all(|(parameter, _)| is_known(&parameter)) {
            return malformed("it has a parameter that means nothing here");
        }
        match server.query_pairs().find(|(parameter, key)| parameter == "key" && !key.is_empty()) {
            Some((_, key)) => Ok(Some(Self { key: key.into(), name, server: server.clone() })),
            None => malformed("it names no key"),
        }
    }

    /// The name of another key, which a cluster keeps on the same node.
    pub fn key_beside(&self, suffix: &str) -> String {
        let tag = self.key.split_once('{').and_then(|(_, rest)| rest.split_once('}'));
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

pub struct Connection {
    pub address: Address,
    link: Option<Box<dyn ConnectionLike + Send>>,
    is_cluster: bool,
    /// With one of these, it waits so long for anything and tries nothing again.
    patience: Option<Duration>,
}

impl Connection {
    pub fn open(address: Address) -> Result<Self> {
        let mut connection = Self { address, link: None, is_cluster: false, patience: None };
        let link = connection.connect().map_err(|error| connection.failed("connect to", &error))?;
        connection.link = Some(link);
        Ok(connection)
    }

    /// A second one, which connects when it is first used.
    pub fn impatient(&self, patience: Duration) -> Self {
        Self {
            address: self.address.clone(),
            link: None,
            is_cluster: self.is_cluster,
            patience: Some(patience),
        }
    }

    /// For what is not worth a retry.
    pub fn send_once(&mut self, command: &Cmd) {
        self.link.as_mut().map(|link| command.exec(&mut **link));
    }

    fn connect(&self) -> RedisResult<Box<dyn ConnectionLike + Send>> {
        let [to_connect, to_reply] =
            [CONNECT_TIMEOUT, REPLY_TIMEOUT].map(|usual| self.patience.unwrap_or(usual));
        let server = self.address.server.clone();
        if self.is_cluster {
            let client = ClusterClient::builder([server])
                .connection_timeout(to_connect)
                .response_timeout(to_reply)
                .build()?;
            return Ok(Box::new(client.get_connection()?));
        }
        let link = Client::open(server)?.get_connection_with_timeout(to_connect)?;
        link.set_read_timeout(Some(to_reply))?;
        link.set_write_timeout(Some(to_reply))?;
        Ok(Box::new(link))
    }

    /// The server may get `command` more than once, so a repeat must be harmless and answer alike.
    pub fn call<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        let mut waits =
            if self.patience.is_none() { &RETRY_WAITS[..] } else { &[] }.iter().copied();
        loop {
            let link = self.link.take().map_or_else(|| self.connect(), Ok);
            let error = match link.and_then(|mut link| Ok((command.query(&mut *link)?, link))) {
                Ok((reply, link)) => {
                    self.link = Some(link);
                    return Ok(reply);
                }
                Err(error) => error,
            };
            // A node that sends us elsewhere is how a cluster shows.
            self.is_cluster |= error.is_cluster_error();
            let may_pass = (error.is_io_error() && !error.is_timeout())
                || error.is_cluster_error()
                || error.code() == Some("LOADING");
            match waits.next().filter(|_| may_pass) {
                Some(wait) => std::thread::sleep(Duration::from_millis(wait)),
                None => {
                    return Err(self.failed(
                        if error.is_io_error() { "stay connected to" } else { "use" },
                        &error,
                    ));
                }
            }
        }
    }

    fn failed(&self, action: &'static str, error: &RedisError) -> Error {
        let hint = match error.code() {
            Some("WRONGTYPE") => "; name another key",
            _ if error.to_string().contains("Authentication required") => {
                "; put the password in the address, as redis://:PASSWORD@HOST"
            }
            _ => "",
        };
        let kind = if error.is_io_error() {
            io::ErrorKind::ConnectionAborted
        } else {
            io::ErrorKind::Other
        };
        let text = printable(&format!("{error}{hint}"));
        Error::io(action, &self.address.name, io::Error::new(kind, text))
    }
}

/// A command that runs `script`, for the caller to add its arguments to.
pub fn script(script: &str, keys: &[impl AsRef<str>]) -> Cmd {
    let mut command = redis::cmd("EVAL");
    command.arg(script).arg(keys.len());
    for key in keys {
        command.arg(key.as_ref());
    }
    command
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
    fn paths_are_no_addresses() {
        for path in ["seen", "a:b", "./redis://x", "redis"] {
            assert!(Address::parse(path.as_ref()).unwrap().is_none());
        }
    }
}
