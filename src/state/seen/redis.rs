//! The store as a Redis set of SHA-1 digests, which other clients can read and add to.
//!
//! Claims are kept in a hash beside the set, and last while a thread sends heartbeats. Even an
//! `add` is a claim and then a commit. Either of those can be sent again if its reply is lost,
//! whereas a second `SADD` would say that the keys were not new.

use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};
use redis::Cmd;
use sha1::{Digest, Sha1};

use super::key_batch::KeyBatch;
use super::keys::{push_hex, text_of};
use super::operation::Action;
use crate::error::{Error, InputErrorKind, Message, Result, quoted};
use crate::key::KeyScheme;
use crate::state::redis::{Address, Connection, script};
use crate::sys;

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(250);

/// Claims lapse after this long without a heartbeat.
const LEASE: Duration = Duration::from_secs(5);

const DIGEST_LEN: usize = 40;

/// Returns about a thousand members, cut to the length that a message shows.
const SAMPLE_SCRIPT: &str = "local members = redis.call('SSCAN', KEYS[1], 0, 'COUNT', 1000)[2]
    for i, member in ipairs(members) do members[i] = string.sub(member, 1, 101) end
    return members";

/// What `PTTL` answers for a key that has no expiry, and for one that does not exist.
const NO_EXPIRY: i64 = -1;
const NO_KEY: i64 = -2;

pub struct RedisSet {
    connection: Connection,
    caller: ScriptCaller,
    /// Numbers the calls, so that the script recognises a claim that is sent again.
    calls: u64,
    /// The set was last seen with members and no expiry, so its absence means lost keys.
    must_exist: bool,
    /// The thread that sends heartbeats. It ends when the sender is dropped.
    heartbeat: Option<(Sender<()>, JoinHandle<()>)>,
    /// A command that ends abandoned claims, and may not have reached the server yet.
    pending_leave: Option<Cmd>,
    process_id: u32,
}

/// The arguments that every call of `redis.lua` has.
#[derive(Clone)]
struct ScriptCaller {
    /// The names of the set, of the hash of claims, and of the marker for an emptied set.
    keys: [String; 3],
    owner: String,
    /// When this handle was opened, by the server's clock. An owner that died before then must not
    /// hold this run's keys back.
    started: u64,
}

impl ScriptCaller {
    fn command(&self, action: &str, call: u64, must_exist: bool) -> Cmd {
        let mut command = script(include_str!("redis.lua"), &self.keys);
        command
            .arg(action)
            .arg(&self.owner)
            .arg(call)
            .arg(self.started)
            .arg(LEASE.as_millis() as u64)
            .arg(must_exist);
        command
    }
}

fn new_owner() -> String {
    format!("{:016x}", sys::random_id())
}

impl RedisSet {
    /// Refuses a set that holds other things than digests, or that the server could evict.
    pub fn open(address: Address) -> Result<Self> {
        let keys = [
            address.key.clone(),
            address.colocated_key("claims"),
            address.colocated_key("emptied"),
        ];
        let mut set = Self {
            connection: Connection::open(address)?,
            caller: ScriptCaller {
                keys,
                owner: new_owner(),
                started: 0,
            },
            calls: 0,
            must_exist: false,
            heartbeat: None,
            pending_leave: None,
            process_id: std::process::id(),
        };
        set.caller.started = set.connection.call(&set.caller.command("time", 0, false))?;
        let sample: Vec<Vec<u8>> = set
            .connection
            .call(&script(SAMPLE_SCRIPT, &set.caller.keys[..1]))?;
        for member in &sample {
            check_member(member, &set.connection.address.name)?;
        }
        let ttl = set.ttl()?;
        set.must_exist = ttl == NO_EXPIRY;
        set.check_eviction(ttl >= 0)?;
        Ok(set)
    }

    fn ttl(&mut self) -> Result<i64> {
        self.connection
            .call(redis::cmd("PTTL").arg(&self.caller.keys[0]))
    }

    fn check_eviction(&mut self, has_expiry: bool) -> Result<()> {
        if self.connection.address.is_evictable {
            return Ok(());
        }
        let memory = self.connection.info("memory")?;
        let policy: String = memory.get("maxmemory_policy").unwrap_or_default();
        let applies =
            policy.starts_with("allkeys") || (policy.starts_with("volatile") && has_expiry);
        if !applies || memory.get("maxmemory") == Some(0u64) {
            return Ok(());
        }
        Err(self.error(InputErrorKind::Unsupported, format!(
            "the server's maxmemory-policy is {}, so it may evict the set and every key would be new again; set the policy to noeviction, or add &evictable=yes to the address",
            policy.escape_debug()
        )))
    }

    fn error(&self, kind: InputErrorKind, problem: impl Into<Message>) -> Error {
        kind.at(&self.connection.address.name, problem)
    }

    fn vanished(&self) -> Error {
        self.error(
            InputErrorKind::Changed,
            "the set has vanished while in use: it was deleted or evicted, or the server restarted without it; restore it, or start again with an empty one",
        )
    }

    pub fn apply(
        &mut self,
        batch: &KeyBatch,
        action: Action,
        scheme: KeyScheme,
        passed: &mut Vec<bool>,
    ) -> Result<()> {
        let mut digests = Vec::new();
        for (key, _) in batch.iter() {
            push_hex(&Sha1::digest(text_of(key, scheme)), &mut digests);
        }
        if let Some(leave) = &self.pending_leave {
            self.connection.call::<()>(leave)?;
            self.pending_leave = None;
        }
        *passed = self.apply_to_digests(action, &digests).inspect_err(|_| {
            // The server may have made claims that nobody will commit or release.
            if action.writes() {
                self.abandon_claims();
            }
        })?;
        Ok(())
    }

    /// `digests` holds the keys' digests in hex, one after another.
    fn apply_to_digests(&mut self, action: Action, digests: &[u8]) -> Result<Vec<bool>> {
        let digests = digests.chunks(DIGEST_LEN);
        match action {
            Action::AskNew => self.call("ask", digests),
            Action::AskKnown => {
                let are_new = self.call("ask", digests)?;
                Ok(are_new.into_iter().map(|is_new| !is_new).collect())
            }
            Action::Claim => {
                self.start_heartbeat()?;
                self.call("claim", digests)
            }
            Action::AddNew => {
                let are_new = self.call("claim", digests.clone())?;
                let claimed = digests.zip(&are_new).filter(|(_, is_new)| **is_new);
                self.call("remember", claimed.map(|(digest, _)| digest))?;
                Ok(are_new)
            }
            Action::Remember => self.call("remember", digests),
            Action::Forget => self.call("forget", digests),
            Action::Release => self.call("release", digests),
        }
    }

    /// Ends all of this handle's claims, and goes on as another owner. If the server cannot be told
    /// now, the next call tells it.
    pub fn abandon_claims(&mut self) {
        if let Some((sender, thread)) = self.heartbeat.take() {
            drop(sender);
            let _ = thread.join();
        }
        let leave = self.caller.command("leave", 0, false);
        self.connection.send_once(&leave);
        self.pending_leave.get_or_insert(leave);
        self.caller.owner = new_owner();
    }

    /// Runs the script, again and again while an answer depends on an owner that may be dead.
    fn call<'d>(
        &mut self,
        action: &str,
        digests: impl Iterator<Item = &'d [u8]>,
    ) -> Result<Vec<bool>> {
        self.calls += 1;
        let must_exist = self.must_exist && !self.connection.address.is_evictable;
        let mut command = self.caller.command(action, self.calls, must_exist);
        let mut digests = digests.peekable();
        if digests.peek().is_none() {
            return Ok(Vec::new());
        }
        for digest in digests {
            command.arg(digest);
        }
        loop {
            let reply: Option<Vec<u8>> = self.connection.call(&command)?;
            let mut answers = reply.ok_or_else(|| self.vanished())?;
            self.must_exist = answers.pop() == Some(b'1');
            if !answers.contains(&b'?') {
                return Ok(answers.into_iter().map(|answer| answer == b'1').collect());
            }
            std::thread::sleep(HEARTBEAT_INTERVAL / 4);
        }
    }

    fn start_heartbeat(&mut self) -> Result<()> {
        if self.heartbeat.is_some() {
            return Ok(());
        }
        let mut connection = self.connection.with_short_timeout(LEASE / 5);
        let beat = self.caller.command("beat", 0, false);
        let (sender, stop) = crossbeam_channel::bounded(0);
        let send_heartbeats = move || {
            while stop.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // At worst the claims lapse, and another process repeats their records.
                let _ = connection.call::<()>(&beat);
            }
        };
        let thread = sys::thread_builder()
            .spawn(send_heartbeats)
            .map_err(Error::Refused)?;
        self.heartbeat = Some((sender, thread));
        Ok(())
    }

    pub fn len(&mut self) -> Result<u64> {
        self.connection
            .call(redis::cmd("SCARD").arg(&self.caller.keys[0]))
    }

    /// The server's estimate of the set's memory.
    pub fn bytes(&mut self) -> Result<u64> {
        // A cluster sends a script to the node that has the key.
        self.connection.call(&script(
            "return redis.call('MEMORY', 'USAGE', KEYS[1]) or 0",
            &self.caller.keys[..1],
        ))
    }

    /// Visits every member that is in the set throughout, or fails.
    pub fn for_each_member(&mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let server = self.connection.server_id()?;
        let mut cursor = 0u64;
        let existed = self.ttl()? != NO_KEY;
        loop {
            let members: Vec<Vec<u8>>;
            (cursor, members) = self.connection.call(
                redis::cmd("SSCAN")
                    .arg(&self.caller.keys[0])
                    .arg(cursor)
                    .arg("COUNT")
                    .arg(4096),
            )?;
            // Each server process hashes with its own seed, so its cursor means nothing to another.
            if self.connection.server_id()? != server {
                return Err(self.error(
                    InputErrorKind::Changed,
                    "the connection broke while the set was being listed, and the list cannot be resumed; run the command again",
                ));
            }
            // A scan of a key that has gone ends as if it were complete.
            if existed && members.is_empty() && self.ttl()? == NO_KEY {
                return Err(self.vanished());
            }
            for member in &members {
                visit(member)?;
            }
            if cursor == 0 {
                return Ok(());
            }
        }
    }
}

pub fn check_member(member: &[u8], store_name: &str) -> Result<()> {
    let is_hex = member
        .iter()
        .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    if member.len() == DIGEST_LEN && is_hex {
        return Ok(());
    }
    let problem = format!(
        "its member {} is no SHA-1 in 40 lower-case hex digits, so no key can match it; name another key, or remove such members",
        quoted(member)
    );
    Err(InputErrorKind::Mismatch.at(store_name, problem))
}

impl Drop for RedisSet {
    /// Ends the claims at once, without waiting for their lease to run out.
    fn drop(&mut self) {
        // A forked child has no heartbeat thread, and the connection is its parent's.
        if self.process_id != std::process::id() {
            std::mem::forget(self.heartbeat.take());
        } else if self.calls > 0 {
            self.abandon_claims();
        }
    }
}
