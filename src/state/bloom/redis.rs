//! A filter's cells in a Redis server without modules.
//!
//! The address's key is a Redis hash with the header and the state. Each layer has the same bytes
//! as in a file, divided into strings that are called shards here.

use std::io;
use std::ops::Range;

use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue};

use super::blocks::{block_of, cells_of};
use super::errors::{changed, damaged, not_found};
use super::geometry::{BloomKind, Geometry};
use super::header::{self, FilterState};
use super::operation::FilterOp;
use super::slice::FilterSlice;
use super::storage::FilterStorage;
use crate::error::option_name::KIND;
use crate::error::{Error, Result, usage};
use crate::memory::Size;
use crate::state::redis::{Address, Connection, script};
use crate::sys;

/// Redis allows strings of 512 MiB, but would stall for as long as it takes to allocate one.
const SHARD_BYTES: u64 = 32 << 20;

const KEYS_PER_CALL: usize = 2048;

const APPLY_SCRIPT: &str = include_str!("redis.lua");

/// Returns whether the filter is the caller's, so a repeat of the call gives the same reply.
const CREATE_SCRIPT: &str = "
    if redis.call('EXISTS', KEYS[1]) == 0 then
        redis.call('HSET', KEYS[1], 'header', ARGV[1], 'maker', ARGV[2])
    end
    return redis.pcall('HGET', KEYS[1], 'maker') == ARGV[2]";

const COMPARE_AND_SET_SCRIPT: &str = "
    local now = redis.call('HMGET', KEYS[1], 'maker', 'state')
    if now[1] == ARGV[1] and now[2] == ARGV[2] then
        redis.call('HSET', KEYS[1], 'state', ARGV[3])
    end";

pub struct RedisStorage {
    address: Address,
    connection: Mutex<Connection>,
    geometry: Geometry,
    /// Stored as the field `maker`. It is random, so a new filter under the same name has another.
    filter_id: String,
    last_state: FilterState,
    /// The number of layers that the server is known to have had room for.
    reserved_layers: usize,
    /// Where the server keeps its reply to this client's last add or removal.
    reply_key: String,
    /// Numbers the calls, so that the server can recognise a repeat.
    call_count: u64,
}

impl RedisStorage {
    fn new(connection: Connection, geometry: Geometry, filter_id: String) -> Self {
        let address = connection.address.clone();
        Self {
            reply_key: address.colocated_key(&format!("reply:{:016x}", sys::random_id())),
            address,
            connection: Mutex::new(connection),
            geometry,
            filter_id,
            last_state: FilterState::NEW,
            reserved_layers: 0,
            call_count: 0,
        }
    }

    pub fn create(address: Address, geometry: &Geometry) -> Result<()> {
        if geometry.kind == BloomKind::Guava {
            return usage(format!(
                "a filter of Guava's is a file; in Redis, use {} or counting",
                KIND.set("blocked")
            ));
        }
        let filter_id = format!("{:016x}", sys::random_id());
        let storage = Self::new(Connection::open(address)?, geometry.clone(), filter_id);
        let Address { key, name, .. } = &storage.address;
        storage.check_room(0)?;
        let mut create = script(CREATE_SCRIPT, &[key]);
        create
            .arg(header::encode(geometry, FilterState::NEW))
            .arg(&storage.filter_id);
        if !storage.call::<bool>(&create)? {
            let problem = "it exists; delete it, or name another key";
            let source = io::Error::new(io::ErrorKind::AlreadyExists, problem);
            return Err(Error::io("create", name, source));
        }
        // An earlier filter of this name may have left its shards.
        for layer in 0..geometry.layers.len() {
            for shard in 0.. {
                if !storage.call::<bool>(redis::cmd("DEL").arg(storage.shard_key(layer, shard)))? {
                    break;
                }
            }
        }
        storage.allocate(0)?;
        let state = FilterState::NEW.to_bytes();
        storage.call(redis::cmd("HSET").arg(key).arg("state").arg(&state))
    }

    pub fn open(address: Address) -> Result<Self> {
        let mut get = redis::cmd("HMGET");
        get.arg(&address.key).arg(&["header", "maker"]);
        let mut connection = Connection::open(address)?;
        let (header, filter_id): (Option<Vec<u8>>, Option<String>) = connection.call(&get)?;
        let name = &connection.address.name;
        let header = header.filter(|header| header.starts_with(header::MAGIC));
        let (Some(header), Some(filter_id)) = (header, filter_id) else {
            return Err(not_found(name));
        };
        let geometry = header::decode(&header, name)?;
        Ok(Self::new(connection, geometry, filter_id))
    }

    fn call<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.connection.lock().call(command)
    }

    fn shard_key(&self, layer: usize, shard: u64) -> String {
        self.address.colocated_key(&format!("{layer}:{shard}"))
    }

    fn shard_len(&self, layer: usize, shard: u64) -> u64 {
        (self.geometry.layer_bytes(layer) - shard * SHARD_BYTES).min(SHARD_BYTES)
    }

    fn check_room(&self, layer: usize) -> Result<()> {
        let memory = self.connection.lock().info("memory")?;
        let figure = |name| memory.get::<u64>(name).filter(|&bytes| bytes > 0);
        let total = figure("maxmemory")
            .or(figure("total_system_memory"))
            .unwrap_or(u64::MAX / 2);
        let free = total.saturating_sub(figure("used_memory").unwrap_or(0));
        let needed = self.geometry.layer_bytes(layer);
        if needed <= free {
            return Ok(());
        }
        let problem = format!(
            "it needs {}, and the server has {} free",
            Size::rounded_up(needed),
            Size::rounded_up(free)
        );
        let source = io::Error::new(io::ErrorKind::StorageFull, problem);
        Err(Error::io("make room for", &self.address.name, source))
    }

    /// Gives each shard of a layer its full length, so that an evicted shard can be noticed later.
    fn allocate(&self, layer: usize) -> Result<()> {
        for shard in 0..self.geometry.layer_bytes(layer).div_ceil(SHARD_BYTES) {
            let last_bit = 8 * self.shard_len(layer, shard) - 1;
            let mut add_zero = redis::cmd("BITFIELD");
            add_zero.arg(self.shard_key(layer, shard));
            add_zero.arg(&["INCRBY", "u1"]).arg(last_bit).arg(0);
            self.call::<()>(&add_zero)?;
        }
        Ok(())
    }

    /// The error for a shard that is shorter than it should be.
    fn explain_short_shard(&mut self) -> Error {
        match self.state() {
            Ok(_) => damaged(
                &self.address.name,
                "one of its strings is missing or cut short",
            ),
            Err(error) => error,
        }
    }
}

impl FilterStorage for RedisStorage {
    fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    fn state(&mut self) -> Result<FilterState> {
        let Address { key, name, .. } = &self.address;
        let (filter_id, state): (Option<String>, Option<Vec<u8>>) =
            self.call(redis::cmd("HMGET").arg(key).arg(&["maker", "state"]))?;
        if filter_id.as_ref() != Some(&self.filter_id) {
            return Err(changed(name, "deleted, evicted or replaced"));
        }
        let Some(bytes) = state.and_then(|bytes| bytes.try_into().ok()) else {
            return Err(damaged(name, "it is not yet complete"));
        };
        let state = FilterState::from_bytes(bytes, &self.geometry, name)?;
        if !state.can_follow(self.last_state) {
            return Err(changed(name, "replaced by an older copy"));
        }
        self.last_state = state;
        Ok(state)
    }

    fn reserve(&mut self, layers: Range<usize>) -> Result<()> {
        for layer in layers {
            if layer >= self.reserved_layers {
                self.check_room(layer)?;
            }
            // A shard that was reserved earlier may have been evicted since.
            self.allocate(layer)?;
            self.reserved_layers = self.reserved_layers.max(layer + 1);
        }
        Ok(())
    }

    fn compare_and_set_state(&mut self, old: FilterState, new: FilterState) -> Result<()> {
        self.reserve(old.layers..new.layers)?;
        self.call(
            script(COMPARE_AND_SET_SCRIPT, &[&self.address.key])
                .arg(&self.filter_id)
                .arg(&old.to_bytes())
                .arg(&new.to_bytes()),
        )
    }

    fn read(&mut self, layer: usize, mut range: Range<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        while !range.is_empty() {
            let key = self.shard_key(layer, range.start / SHARD_BYTES);
            let start = range.start % SHARD_BYTES;
            let len = (range.end - range.start).min(SHARD_BYTES - start);
            let last = start + len - 1;
            let part: Vec<u8> = self.call(redis::cmd("GETRANGE").arg(key).arg(start).arg(last))?;
            if part.len() as u64 != len {
                return Err(self.explain_short_shard());
            }
            bytes.extend(part);
            range.start += len;
        }
        // The bytes are this filter's only if it has not been replaced meanwhile.
        self.state()?;
        Ok(())
    }

    fn apply(
        &mut self,
        op: FilterOp,
        layer: usize,
        _: FilterSlice,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()> {
        let layer = self.geometry.layers[layer];
        let block_bytes = self.geometry.block_bytes();
        let block_offset = |index: usize| block_of(hashes[index], layer) * block_bytes;
        let shard_of = |index: usize| block_offset(index) / SHARD_BYTES;
        let cell_bits = 8 / self.geometry.cells_per_byte();
        // Redis numbers the bits of a byte from the highest, and a file from the lowest.
        let reverse_in_byte = self.geometry.cells_per_byte() - 1;
        let op_name = match op {
            FilterOp::Test => "test",
            FilterOp::Add => "add",
            FilterOp::Remove => "remove",
        };

        let mut order = Vec::from_iter(0..hashes.len());
        order.sort_by_key(|&index| shard_of(index));
        let by_shard = order.chunk_by(|&a, &b| shard_of(a) == shard_of(b));
        for indexes in by_shard.flat_map(|indexes| indexes.chunks(KEYS_PER_CALL)) {
            let shard = shard_of(indexes[0]);
            let shard_key = self.shard_key(layer.index, shard);
            self.call_count += 1;
            let keys = [&self.address.key, &shard_key, &self.reply_key];
            let mut command = script(APPLY_SCRIPT, &keys);
            command
                .arg(&self.filter_id)
                .arg(op_name)
                .arg(self.call_count)
                .arg(format!("u{cell_bits}"))
                .arg(layer.cells_per_key)
                .arg(self.shard_len(layer.index, shard));
            for &index in indexes {
                let first_bit = block_offset(index) % SHARD_BYTES * 8;
                for cell in cells_of(hashes[index], layer) {
                    command.arg(first_bit + (cell as u64 ^ reverse_in_byte) * cell_bits);
                }
            }
            let Some(answers) = self.call::<Option<Vec<u8>>>(&command)? else {
                return Err(self.explain_short_shard());
            };
            for (&index, answer) in indexes.iter().zip(answers) {
                present[index] |= answer == b'1';
            }
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        self.state()?;
        Ok(())
    }
}
