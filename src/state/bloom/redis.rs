//! A filter's cells in the strings of a plain Redis, with the same bytes as a file has.

use std::io;
use std::ops::Range;

use super::blocks::{block_of, cells_of};
use super::cells::{Cells, Op, Slice, replaced};
use super::shape::{BLOCK_CELLS, BloomKind, MAGIC, Shape, State, damaged};
use crate::error::{Error, Result, usage};
use crate::memory::Size;
use crate::state::redis::{Address, Connection, script};
use crate::sys;

/// Of each string. Redis allows 512 MiB, but would stall for as long as it takes to make one.
const SHARD_LEN: u64 = 32 << 20;

const KEYS_PER_CALL: usize = 2048;

pub struct RedisCells {
    connection: Connection,
    shape: Shape,
    /// Random for each filter, so one that was built again under the same name has another.
    maker: String,
    last_state: State,
    /// The layers that the server is known to have had room for.
    reserved_layers: usize,
    reply_key: String,
    calls: u64,
}

impl RedisCells {
    fn new(connection: Connection, shape: Shape, maker: String) -> Self {
        let reply_key = connection
            .address
            .key_beside(&format!("reply:{:016x}", sys::random_id()));
        let last_state = State::NEW;
        Self {
            connection,
            shape,
            maker,
            last_state,
            reserved_layers: 0,
            reply_key,
            calls: 0,
        }
    }

    pub fn create(address: Address, shape: &Shape) -> Result<()> {
        if shape.kind == BloomKind::Guava {
            return usage(
                "a filter of Guava's is a file; in Redis, use --kind blocked or counting",
            );
        }
        let maker = format!("{:016x}", sys::random_id());
        let mut cells = Self::new(Connection::open(address)?, shape.clone(), maker);
        cells.check_room(0)?;
        // The maker's name lets a repeated call know its own work.
        let claim = "if redis.call('EXISTS', KEYS[1]) == 0 then redis.call('HSET', KEYS[1], 'header', ARGV[1], 'maker', ARGV[2]) end
            return redis.pcall('HGET', KEYS[1], 'maker') == ARGV[2]";
        let (key, name) = (
            cells.connection.address.key.clone(),
            cells.name().to_owned(),
        );
        if !cells.connection.call::<bool>(
            script(claim, &[&key])
                .arg(shape.header(State::NEW))
                .arg(&cells.maker),
        )? {
            return Err(Error::io(
                "create",
                &name,
                io::Error::new(
                    io::ErrorKind::AlreadyExists,
                    "it exists; delete it, or name another key",
                ),
            ));
        }
        // An earlier filter of this name may have left its strings.
        for layer in 0..shape.layers.len() {
            for shard in 0.. {
                let key = cells
                    .connection
                    .address
                    .key_beside(&format!("{layer}:{shard}"));
                if !cells.connection.call::<bool>(redis::cmd("DEL").arg(key))? {
                    break;
                }
            }
        }
        cells.allocate(0)?;
        cells.connection.call(
            redis::cmd("HSET")
                .arg(key)
                .arg("state")
                .arg(&State::NEW.to_bytes()),
        )
    }

    pub fn open(address: Address) -> Result<(Self, Shape)> {
        let (key, name, mut connection) = (
            address.key.clone(),
            address.name.clone(),
            Connection::open(address)?,
        );
        let (header, maker): (Option<Vec<u8>>, Option<String>) =
            connection.call(redis::cmd("HMGET").arg(key).arg(&["header", "maker"]))?;
        let Some((header, maker)) = header.filter(|header| header.starts_with(MAGIC)).zip(maker)
        else {
            return Err(Error::io(
                "open",
                &name,
                io::Error::new(
                    io::ErrorKind::NotFound,
                    "there is no such filter; `extdedup bloom create` makes one",
                ),
            ));
        };
        let shape = Shape::from_header(&header, &name)?;
        Ok((Self::new(connection, shape.clone(), maker), shape))
    }

    fn name(&self) -> &str {
        &self.connection.address.name
    }

    /// A string's key and its length.
    fn shard(&self, layer: usize, shard: u64) -> (String, u64) {
        let len = (self.shape.layer_bytes(layer) - shard * SHARD_LEN).min(SHARD_LEN);
        (
            self.connection
                .address
                .key_beside(&format!("{layer}:{shard}")),
            len,
        )
    }

    fn check_room(&mut self, layer: usize) -> Result<()> {
        let memory = self.connection.info("memory")?;
        let figure = |name| memory.get::<u64>(name).filter(|&bytes| bytes > 0);
        let room = figure("maxmemory")
            .or(figure("total_system_memory"))
            .unwrap_or(u64::MAX / 2);
        let (needed, free) = (
            self.shape.layer_bytes(layer),
            room.saturating_sub(figure("used_memory").unwrap_or(0)),
        );
        if needed <= free {
            return Ok(());
        }
        let [needed, free] = [needed, free].map(Size::rounded_up);
        let problem = io::Error::new(
            io::ErrorKind::StorageFull,
            format!("it needs {needed}, and the server has {free} free"),
        );
        Err(Error::io("make room for", self.name(), problem))
    }

    /// Gives each string its length, by which one that was evicted is told later.
    fn allocate(&mut self, layer: usize) -> Result<()> {
        (0..self.shape.layer_bytes(layer).div_ceil(SHARD_LEN)).try_for_each(|shard| {
            let (key, len) = self.shard(layer, shard);
            self.connection.call(
                redis::cmd("BITFIELD")
                    .arg(key)
                    .arg(&["INCRBY", "u1"])
                    .arg(8 * len - 1)
                    .arg(0),
            )
        })
    }

    /// Why a string was not as long as it should be.
    fn lost_string(&mut self) -> Error {
        match self.state() {
            Ok(_) => damaged(self.name(), "one of its strings is missing or cut short"),
            Err(error) => error,
        }
    }
}

impl Cells for RedisCells {
    fn state(&mut self) -> Result<State> {
        let (maker, state): (Option<String>, Option<Vec<u8>>) = self.connection.call(
            redis::cmd("HMGET")
                .arg(&self.connection.address.key)
                .arg(&["maker", "state"]),
        )?;
        if maker.as_ref() != Some(&self.maker) {
            return Err(replaced(self.name(), "deleted, evicted or replaced"));
        }
        let state = state
            .and_then(|bytes| bytes.try_into().ok())
            .ok_or_else(|| damaged(self.name(), "it is not yet complete"))?;
        let state = State::from_bytes(state, &self.shape, self.name())?;
        if !state.can_follow(self.last_state) {
            return Err(replaced(self.name(), "replaced by an older copy"));
        }
        self.last_state = state;
        Ok(state)
    }

    fn reserve(&mut self, layers: Range<usize>) -> Result<()> {
        for layer in layers {
            if layer >= self.reserved_layers {
                self.check_room(layer)?;
            }
            // A string that is not yet in use may have been evicted since.
            self.allocate(layer)?;
            self.reserved_layers = self.reserved_layers.max(layer + 1);
        }
        Ok(())
    }

    fn change(&mut self, old: State, new: State) -> Result<()> {
        self.reserve(old.layers..new.layers)?;
        let swap = "local now = redis.call('HMGET', KEYS[1], 'maker', 'state')
            if now[1] == ARGV[1] and now[2] == ARGV[2] then redis.call('HSET', KEYS[1], 'state', ARGV[3]) end";
        let mut command = script(swap, &[&self.connection.address.key]);
        self.connection.call(
            command
                .arg(&self.maker)
                .arg(&old.to_bytes())
                .arg(&new.to_bytes()),
        )
    }

    fn read(&mut self, layer: usize, mut range: Range<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        while !range.is_empty() {
            let (key, start) = (
                self.shard(layer, range.start / SHARD_LEN).0,
                range.start % SHARD_LEN,
            );
            let len = (range.end - range.start).min(SHARD_LEN - start);
            let part: Vec<u8> = self.connection.call(
                redis::cmd("GETRANGE")
                    .arg(key)
                    .arg(start)
                    .arg(start + len - 1),
            )?;
            if part.len() as u64 != len {
                return Err(self.lost_string());
            }
            bytes.extend(part);
            range.start += len;
        }
        // The bytes are this filter's only if it is still there.
        self.state().map(drop)
    }

    fn run(
        &mut self,
        op: Op,
        number: usize,
        _: Slice,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()> {
        let (layer, block_bytes) = (self.shape.layers[number], self.shape.bytes_of(BLOCK_CELLS));
        let offset = |index: usize| block_of(hashes[index], layer) * block_bytes;
        // Redis numbers the bits of a byte from the highest.
        let (width, cell_bits, flip) = if self.shape.kind == BloomKind::Counting {
            ("u4", 4, 1)
        } else {
            ("u1", 1, 7)
        };
        let mut order = Vec::from_iter(0..hashes.len());
        order.sort_by_key(|&index| offset(index) / SHARD_LEN);
        let of_one_shard = order.chunk_by(|&a, &b| offset(a) / SHARD_LEN == offset(b) / SHARD_LEN);
        for indexes in of_one_shard.flat_map(|indexes| indexes.chunks(KEYS_PER_CALL)) {
            let (key, len) = self.shard(number, offset(indexes[0]) / SHARD_LEN);
            self.calls += 1;
            let keys = [&self.connection.address.key, &key, &self.reply_key];
            let mut command = script(include_str!("redis.lua"), &keys);
            command
                .arg(&self.maker)
                .arg(["test", "add", "remove"][op as usize])
                .arg(self.calls)
                .arg(width)
                .arg(layer.hashes)
                .arg(len);
            for &index in indexes {
                for cell in cells_of(hashes[index], number, layer) {
                    command.arg(offset(index) % SHARD_LEN * 8 + (cell as u64 ^ flip) * cell_bits);
                }
            }
            let answers = self
                .connection
                .call::<Option<Vec<u8>>>(&command)?
                .ok_or_else(|| self.lost_string())?;
            indexes
                .iter()
                .zip(answers)
                .for_each(|(&index, answer)| present[index] |= answer == b'1');
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        self.state().map(drop)
    }
}
