-- Tests, adds or removes a batch of keys in one string of a filter, atomically.
--
-- From ARGV[7] on are the bit offsets of each key's cells, one key after another. The reply has a 1
-- for each key that was present and a 0 for each other key. It is nil if the string is cut short, or
-- if the filter's random ID is no longer `filter_id`. An add or a removal keeps its reply in KEYS[3],
-- so that a repeat of the call gets the same reply and changes nothing.
local filter = KEYS[1]
local cells = KEYS[2]
local last_reply = KEYS[3]
local filter_id = ARGV[1]
local op = ARGV[2]
local call = ARGV[3]
local width = ARGV[4]
local cells_per_key = tonumber(ARGV[5])
local len = tonumber(ARGV[6])

if redis.call('HGET', filter, 'maker') ~= filter_id or redis.call('STRLEN', cells) < len then
  return false
end
if op ~= 'test' then
  local last = redis.call('HMGET', last_reply, 'call', 'answers')
  if last[1] == call then return last[2] end
  -- A user without the right to store the reply is stopped here, before any cell changes.
  redis.call('HSET', last_reply, 'call', '')
  redis.call('EXPIRE', last_reply, 60)
end

local function bitfield(offsets, first, last, verb, value)
  local words = {}
  local count = 0
  for i = first, last do
    words[count + 1], words[count + 2], words[count + 3], words[count + 4] = verb, width, offsets[i], value
    count = count + (value and 4 or 3)
  end
  if verb == 'GET' then return redis.call('BITFIELD_RO', cells, unpack(words, 1, count)) end
  return redis.call('BITFIELD', cells, 'OVERFLOW', 'SAT', unpack(words, 1, count))
end

local answers = {}
-- A removal depends on the removals before it, so it takes one key at a time.
local step = op == 'remove' and cells_per_key or 100 * cells_per_key
for first = 7, #ARGV, step do
  local last = math.min(first + step - 1, #ARGV)
  local values
  -- What BITFIELD returns for a cell that was clear.
  local clear = 0
  if op ~= 'add' then
    values = bitfield(ARGV, first, last, 'GET')
  elseif width == 'u1' then
    values = bitfield(ARGV, first, last, 'SET', '1')
  else
    values = bitfield(ARGV, first, last, 'INCRBY', '1')
    clear = 1
  end
  for key = 0, #values - 1, cells_per_key do
    local answer = '1'
    for i = key + 1, key + cells_per_key do
      if values[i] == clear then answer = '0' end
    end
    answers[#answers + 1] = answer
  end
  if op == 'remove' and answers[#answers] == '1' then
    local unsaturated = {}
    for i, value in ipairs(values) do
      if value < 15 then unsaturated[#unsaturated + 1] = ARGV[first + i - 1] end
    end
    bitfield(unsaturated, 1, #unsaturated, 'INCRBY', '-1')
  end
end

answers = table.concat(answers)
if op ~= 'test' then redis.call('HSET', last_reply, 'call', call, 'answers', answers) end
return answers
