//! The store as a Redis set of SHA-1 digests, which other clients can read and add to.
//!
//! Claims are kept beside the set, and last while a thread keeps giving signs of life. Even an
//! `add` is a claim and then a commit: each of those can be sent again, and a bare `SADD` whose
//! answer was lost cannot.

use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};
use redis::Cmd;
use sha1::{Digest, Sha1};

use super::keys::{Batch, push_hex, text_of};
use super::rule::Act;
use crate::error::{Error, Result};
use crate::key::Scheme;
use crate::remote::{Address, Connection, script};
use crate::sys;

const BEAT: Duration = Duration::from_millis(250);

/// Claims are void after so long without a sign of life.
const LEASE: Duration = Duration::from_secs(5);

const DIGEST_LEN: usize = 40;

pub struct RedisSet {
    connection: Connection,
    caller: Caller,
    calls: u64,
    /// The thread ends when the sender is dropped.
    heart: Option<(Sender<()>, JoinHandle<()>)>,
    process: u32,
}

#[derive(Clone)]
struct Caller {
    keys: [String; 2],
    owner: String,
    /// By the server's clock. An owner that died before then must not hold this run's keys back.
    started: u64,
}

impl Caller {
    fn command(&self, act: &str, call: u64) -> Cmd {
        let mut command = script(include_str!("redis.lua"), &self.keys);
        command.arg(act).arg(&self.owner).arg(call).arg(self.started).arg(LEASE.as_millis() as u64);
        command
    }
}

fn new_owner() -> String {
    format!("{:016x}", sys::random_id())
}

impl RedisSet {
    pub fn open(address: Address) -> Result<Self> {
        let keys = [address.key.clone(), address.key_beside("claims")];
        let (mut caller, mut connection) =
            (Caller { keys, owner: new_owner(), started: 0 }, Connection::open(address)?);
        caller.started = connection.call(&caller.command("time", 0))?;
        Ok(Self { connection, caller, calls: 0, heart: None, process: std::process::id() })
    }

    pub fn apply(
        &mut self,
        batch: &Batch,
        act: Act,
        scheme: Scheme,
        passed: &mut Vec<bool>,
    ) -> Result<()> {
        let mut digests = Vec::new();
        batch
            .iter()
            .for_each(|(key, _)| push_hex(&Sha1::digest(text_of(key, scheme)), &mut digests));
        let digests = || digests.chunks(DIGEST_LEN);
        let mut apply = || {
            *passed = match act {
                Act::AskNew => self.call("ask", digests())?,
                Act::AskKnown => {
                    self.call("ask", digests())?.into_iter().map(|is_new| !is_new).collect()
                }
                Act::Claim => self.start_heart().and_then(|()| self.call("claim", digests()))?,
                Act::Admit => {
                    let won = self.call("claim", digests())?;
                    self.call(
                        "remember",
                        digests().zip(&won).filter(|(_, won)| **won).map(|(digest, _)| digest),
                    )?;
                    won
                }
                Act::Remember => self.call("remember", digests())?,
                Act::Forget => self.call("forget", digests())?,
                Act::Release => self.call("release", digests())?,
            };
            Ok(())
        };
        // Claims may have been made that nobody will conclude, so all of them are left to lapse.
        apply().inspect_err(|_| {
            if act.writes() {
                (self.heart, self.caller.owner) = (None, new_owner());
            }
        })
    }

    fn call<'d>(
        &mut self,
        act: &str,
        digests: impl Iterator<Item = &'d [u8]>,
    ) -> Result<Vec<bool>> {
        self.calls += 1;
        let mut command = self.caller.command(act, self.calls);
        if digests.map(|digest| _ = command.arg(digest)).count() == 0 {
            return Ok(Vec::new());
        }
        loop {
            let answers: Vec<u8> = self.connection.call(&command)?;
            if !answers.contains(&b'?') {
                return Ok(answers.into_iter().map(|answer| answer == b'1').collect());
            }
            std::thread::sleep(BEAT / 4);
        }
    }

    fn start_heart(&mut self) -> Result<()> {
        if self.heart.is_some() {
            return Ok(());
        }
        let (mut connection, beat) =
            (self.connection.impatient(LEASE / 5), self.caller.command("beat", 0));
        let (sender, stop) = crossbeam_channel::bounded(0);
        let beating = move || {
            while stop.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                // At worst the claims lapse, and another process repeats their records.
                let _ = connection.call::<()>(&beat);
            }
        };
        self.heart =
            Some((sender, crate::crew::thread_builder().spawn(beating).map_err(Error::Refused)?));
        Ok(())
    }

    pub fn len(&mut self) -> Result<u64> {
        self.connection.call(redis::cmd("SCARD").arg(&self.caller.keys[0]))
    }

    /// By the server's estimate.
    pub fn bytes(&mut self) -> Result<u64> {
        // In a script it goes to the node that has the key.
        self.connection.call(&script(
            "return redis.call('MEMORY', 'USAGE', KEYS[1]) or 0",
            &self.caller.keys[..1],
        ))
    }

    pub fn for_each_member(&mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut cursor = 0u64;
        loop {
            let members: Vec<Vec<u8>>;
            (cursor, members) = self.connection.call(
                redis::cmd("SSCAN").arg(&self.caller.keys[0]).arg(cursor).arg("COUNT").arg(4096),
            )?;
            members.iter().try_for_each(|member| visit(member))?;
            if cursor == 0 {
                return Ok(());
            }
        }
    }
}

pub fn is_digest(member: &[u8]) -> bool {
    member.len() == DIGEST_LEN
        && member.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl Drop for RedisSet {
    /// Ends its claims at once, rather than with their lease.
    fn drop(&mut self) {
        let heart = self.heart.take();
        // A forked child has no such thread, and the connection is its parent's.
        if self.process != std::process::id() {
            return std::mem::forget(heart);
        }
        if let Some((sender, thread)) = heart {
            drop(sender);
            let _ = thread.join();
        }
        if self.calls > 0 {
            self.connection.send_once(&self.caller.command("leave", 0));
        }
    }
}
