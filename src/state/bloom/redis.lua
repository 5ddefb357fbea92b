-- Tests, adds or removes a batch of keys in one string of a filter, atomically.
--
-- ARGV has the bit offsets of each key's cells, one key after another. Answers 1 for each key that
-- was there and 0 for each other, or nil if the string is cut short or the filter is no longer the
-- one that `maker` made. A change keeps its answer in KEYS[3], for a call that is repeated.
local filter, cells, last_reply = KEYS[1], KEYS[2], KEYS[3]
local maker, op, call, width = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local hashes, len = tonumber(ARGV[5]), tonumber(ARGV[6])

if redis.call('HGET', filter, 'maker') ~= maker or redis.call('STRLEN', cells) < len then
  return false
end
if op ~= 'test' then
  local last = redis.call('HMGET', last_reply, 'call', 'answers')
  if last[1] == call then return last[2] end
  -- A user who may not keep the answer is stopped here, before any cell changes.
  redis.call('HSET', last_reply, 'call', '')
  redis.call('EXPIRE', last_reply, 60)
end

local function bitfield(offsets, first, last, verb, value)
  local words, count = {}, 0
  for i = first, last do
    words[count + 1], words[count + 2], words[count + 3], words[count + 4] = verb, width, offsets[i], value
    count = count + (value and 4 or 3)
  end
  if verb == 'GET' then return redis.call('BITFIELD_RO', cells, unpack(words, 1, count)) end
  return redis.call('BITFIELD', cells, 'OVERFLOW', 'SAT', unpack(words, 1, count))
end

local answers, step = {}, op == 'remove' and hashes or 100 * hashes
for first = 7, #ARGV, step do
  local last, values, clear = math.min(first + step - 1, #ARGV), nil, 0
  if op ~= 'add' then
    values = bitfield(ARGV, first, last, 'GET')
  elseif width == 'u1' then
    values = bitfield(ARGV, first, last, 'SET', '1')
  else
    values, clear = bitfield(ARGV, first, last, 'INCRBY', '1'), 1
  end
  for key = 0, #values - 1, hashes do
    local answer = '1'
    for i = key + 1, key + hashes do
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
