-- Applies one action to a batch of digests, atomically. Running it twice changes no more, and
-- only a `forget` answers differently the second time.
--
-- KEYS[1] is the set. KEYS[2] is a hash with "DIGEST" -> "OWNER:CALL" for each claim, and
-- "OWNER" -> the time of its last heartbeat. KEYS[3] exists while the set is absent because its
-- last member was forgotten.
--
-- Answers 1 or 0 for each digest, or ? if that depends on an owner that has sent no heartbeat
-- since the caller started. One more 1 or 0 follows: whether the set now exists with no expiry. The
-- caller sends that back as `must_exist`, and gets nil if the set has vanished.
local set, claims, emptied = KEYS[1], KEYS[2], KEYS[3]
local action, our_id, call = ARGV[1], ARGV[2], ARGV[3]
local started, lease = tonumber(ARGV[4]), tonumber(ARGV[5])
local must_exist = ARGV[6] == '1'
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local token = our_id .. ':' .. call

if action == 'time' then return now end
if action == 'leave' then return redis.call('HDEL', claims, our_id) end
local existed = redis.call('PTTL', set) ~= -2
if must_exist and not existed and action ~= 'release' and not redis.call('HGET', emptied, 'at') then
  return false
end
if action == 'claim' or action == 'beat' then
  redis.call('HSET', claims, our_id, string.format('%d', now))
  redis.call('PEXPIRE', claims, 2 * lease)
end

-- The answer for a digest that is not in the set, by the owner of the claim on it.
local is_new = {[our_id] = '0'}
local function is_new_despite(owner)
  if not is_new[owner] then
    local beat = tonumber(redis.call('HGET', claims, owner) or 0)
    is_new[owner] = beat + lease < now and '1' or beat >= started and '0' or '?'
  end
  return is_new[owner]
end

-- Each heartbeat also clears away a little of what dead owners have left.
if action == 'beat' then
  local sample = redis.call('HRANDFIELD', claims, 200, 'WITHVALUES')
  for i = 1, #sample, 2 do
    local owner = string.match(sample[i + 1], '^([^:]*):') or sample[i]
    if is_new_despite(owner) == '1' then redis.call('HDEL', claims, sample[i]) end
  end
end

local answers = {}
for first = 7, #ARGV, 1000 do
  local digests = {unpack(ARGV, first, math.min(first + 999, #ARGV))}
  if action == 'remember' then
    redis.call('SADD', set, unpack(digests))
    redis.call('HDEL', claims, unpack(digests))
    answers[#answers + 1] = string.rep('1', #digests)
  else
    local known = redis.call('SMISMEMBER', set, unpack(digests))
    local holders = redis.call('HMGET', claims, unpack(digests))
    local won = {}
    for i = 1, #digests do
      local owner, answer = holders[i] and string.match(holders[i], '^[^:]*'), '0'
      if action == 'forget' then
        answer = tostring(known[i])
      elseif action == 'release' then
        if owner == our_id then redis.call('HDEL', claims, digests[i]) end
      elseif known[i] == 0 then
        answer = (not owner or holders[i] == token) and '1' or is_new_despite(owner)
        if answer == '1' and action == 'claim' then
          won[#won + 1] = digests[i]
          won[#won + 1] = token
        end
      end
      answers[#answers + 1] = answer
    end
    if #won > 0 then redis.call('HSET', claims, unpack(won)) end
    if action == 'forget' then redis.call('SREM', set, unpack(digests)) end
  end
end

local ttl = redis.call('PTTL', set)
if existed and ttl == -2 then redis.call('HSET', emptied, 'at', string.format('%d', now)) end
if not existed and ttl ~= -2 then redis.call('HDEL', emptied, 'at') end
answers[#answers + 1] = (ttl == -1 or (must_exist and action == 'release')) and '1' or '0'
return table.concat(answers)
