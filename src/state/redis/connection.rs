//! Sending commands: reconnecting, retrying, and explaining what the server refuses.

use std::io;
use std::time::Duration;

use redis::cluster::ClusterClient;
use redis::{Arg, Client, Cmd, ConnectionLike, FromRedisValue, InfoDict, RedisError, RedisResult};

use super::address::Address;
use crate::error::{Error, Result, printable};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

/// The delay before each retry.
const RETRY_DELAYS_MS: [u64; 6] = [0, 50, 200, 1000, 2000, 4000];

/// An open connection to one server or to a cluster.
type Transport = Box<dyn ConnectionLike + Send>;

pub struct Connection {
    pub address: Address,
    transport: Option<Transport>,
    connect_count: u64,
    is_cluster: bool,
    /// If set, this replaces both timeouts, and no command is retried.
    fail_fast_timeout: Option<Duration>,
}

impl Connection {
    pub fn open(address: Address) -> Result<Self> {
        let mut connection = Self {
            address,
            transport: None,
            connect_count: 0,
            is_cluster: false,
            fail_fast_timeout: None,
        };
        match connection.connect() {
            Ok(transport) => connection.transport = Some(transport),
            // The first call waits for the server.
            Err(error) if is_unavailable(&error) => {}
            Err(error) => return Err(connection.failed("connect to", &error)),
        }
        Ok(connection)
    }

    /// A second connection with a short `timeout` and no retries. It connects when first used.
    pub fn with_short_timeout(&self, timeout: Duration) -> Self {
        Self {
            address: self.address.clone(),
            transport: None,
            connect_count: 0,
            is_cluster: self.is_cluster,
            fail_fast_timeout: Some(timeout),
        }
    }

    /// Sends `command` if the connection is open, and ignores any failure.
    pub fn send_once(&mut self, command: &Cmd) {
        if let Some(transport) = &mut self.transport {
            let _ = command.exec(&mut **transport);
        }
    }

    fn connect(&mut self) -> RedisResult<Transport> {
        self.connect_count += 1;
        let connect_timeout = self.fail_fast_timeout.unwrap_or(CONNECT_TIMEOUT);
        let reply_timeout = self.fail_fast_timeout.unwrap_or(REPLY_TIMEOUT);
        let server = self.address.server.clone();
        if self.is_cluster {
            let client = ClusterClient::builder([server])
                .connection_timeout(connect_timeout)
                .response_timeout(reply_timeout)
                .build()?;
            return Ok(Box::new(client.get_connection()?));
        }
        let transport = Client::open(server)?.get_connection_with_timeout(connect_timeout)?;
        transport.set_read_timeout(Some(reply_timeout))?;
        transport.set_write_timeout(Some(reply_timeout))?;
        Ok(Box::new(transport))
    }

    /// The server may get `command` more than once, so a repeat must be harmless and get the same
    /// reply.
    pub fn call<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        let mut delays = RETRY_DELAYS_MS.into_iter();
        loop {
            let error = match self.try_once(command) {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // A redirection is the first sign that the server is part of a cluster.
            self.is_cluster |= error.is_cluster_error();
            let is_transient = (error.is_io_error() && !error.is_timeout())
                || error.is_cluster_error()
                || is_unavailable(&error);
            let should_retry = is_transient && self.fail_fast_timeout.is_none();
            match delays.next().filter(|_| should_retry) {
                Some(delay) => std::thread::sleep(Duration::from_millis(delay)),
                None if error.is_io_error() => return Err(self.failed("stay connected to", &error)),
                None => return Err(self.failed("use", &error)),
            }
        }
    }

    /// An error closes the connection: after a failover, the address leads to another server.
    fn try_once<T: FromRedisValue>(&mut self, command: &Cmd) -> RedisResult<T> {
        let mut transport = match self.transport.take() {
            Some(transport) => transport,
            None => self.connect()?,
        };
        let mut reply = command.query(&mut *transport);
        // `EVAL` needs the right to write its keys, even for a script that only reads them.
        if reply
            .as_ref()
            .is_err_and(|error| error.code() == Some("NOPERM"))
            && let Some(read_only) = as_read_only_script(command)
        {
            match read_only.query(&mut *transport) {
                Err(error) if matches!(error.code(), Some("ERR" | "NOPERM")) => {}
                second_reply => reply = second_reply,
            }
        }
        if reply.is_ok() {
            self.transport = Some(transport);
        }
        reply
    }

    /// A section of `INFO` from the node that has the key. Empty if the user may not read it.
    pub fn info(&mut self, section: &str) -> Result<InfoDict> {
        let source = "local info = redis.pcall('INFO', ARGV[1])
            return type(info) == 'string' and info or ''";
        self.call(script(source, &[&self.address.key]).arg(section))
    }

    /// Identifies the server process. Changes if a restart or a failover may have happened.
    pub fn server_id(&mut self) -> Result<String> {
        let run_id = self.info("server")?.get("run_id");
        Ok(run_id.unwrap_or_else(|| self.connect_count.to_string()))
    }

    fn failed(&self, action: &'static str, error: &RedisError) -> Error {
        let text = error.to_string();
        let hint = if has_code(error, "WRONGTYPE") {
            "; name another key"
        } else if has_code(error, "READONLY") {
            "; name the primary server"
        } else if has_code(error, "OOM") {
            "; raise the server's maxmemory, or free some of it"
        } else if has_code(error, "NOPERM") || text.contains("user executing the script") {
            "; the server's ACL LOG names the right that this user lacks"
        } else if text.contains("Authentication required") {
            "; put the password in the address, as redis://:PASSWORD@HOST"
        } else {
            ""
        };
        let kind = if error.is_io_error() {
            io::ErrorKind::ConnectionAborted
        } else {
            io::ErrorKind::Other
        };
        let text = printable(&format!("{}{hint}", text.trim_end_matches('.')));
        Error::io(action, &self.address.name, io::Error::new(kind, text))
    }
}

/// Redis 6 puts the code of a command that failed in a script into the text of an `ERR`.
fn has_code(error: &RedisError, code: &str) -> bool {
    let has_word = |text: &str| text.split([' ', '-']).any(|word| word == code);
    error.code() == Some(code) || error.detail().is_some_and(has_word)
}

/// Whether the server has refused a command for a reason that usually ends within seconds.
fn is_unavailable(error: &RedisError) -> bool {
    let codes = ["LOADING", "BUSY", "READONLY", "MASTERDOWN", "NOREPLICAS"];
    // The client drops the code when `SELECT` is refused.
    codes.iter().any(|code| has_code(error, code)) || error.to_string().contains("Redis is busy")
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

/// Rewrites an `EVAL` command as Redis 7's `EVAL_RO`.
fn as_read_only_script(command: &Cmd) -> Option<Cmd> {
    let mut words = command.args_iter();
    let Some(Arg::Simple(b"EVAL")) = words.next() else {
        return None;
    };
    let mut read_only = redis::cmd("EVAL_RO");
    for word in words {
        let Arg::Simple(word) = word else { return None };
        read_only.arg(word);
    }
    Some(read_only)
}
