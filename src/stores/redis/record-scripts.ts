import { ABSENT, UNGUARDED } from '../../store/contract.ts';
import {
  ENVELOPE_LENGTH,
  INCARNATION_AT,
  INCARNATION_LENGTH,
  LUA_RECORD,
  TOKEN_AT,
  UNREADABLE,
} from './envelope.ts';

/** Why a swap was not carried out. */
export const Refusal = {
  /** Not the expected record: there is none. */
  absent: 'a',
  /** Not the expected record, or this request's own. It follows in the reply. */
  found: 'r',
  full: 'f',
  infoDenied: 'i',
} as const;

/** `ask` runs a command that reads a string. A key of another type gives '', which is no record. */
const ASK = `
local function ask(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' then return reply end
  if string.find(reply.err, 'WRONGTYPE', 1, true) then return '' end
  error(reply.err, 0)
end`;

/** `getAll` gives what the first `count` keys hold. */
const GET_ALL = `${ASK}
local function getAll(count)
  local found, missing = {}, {}
  if count > 1 and not acrossSlots then
    found = redis.call('MGET', unpack(KEYS, 1, count))
    for i = 1, count do
      if not found[i] then missing[#missing + 1] = KEYS[i] end
    end
    -- MGET passes over keys of other types in silence.
    if #missing == 0 or redis.call('EXISTS', unpack(missing)) == 0 then return found end
  end
  for i = 1, count do found[i] = found[i] or ask('GET', KEYS[i]) end
  return found
end`;

/** `set` is false if the server is full. It says so only to a script that has not written yet. */
const SET = `
local function set(key, record, ttl)
  local failure = redis.pcall('SET', key, record, 'PX', ttl).err
  if failure and not string.find(failure, 'OOM ', 1, true) then error(failure, 0) end
  return not failure
end`;

/**
 * ARGV[1]: w to read whole records or e for their envelopes; then, only to create, d (durable) or -, the
 * lifetime, a space, the start of the envelope, a space and the data.
 * Replies with what each key holds, then the origin.
 */
export const READ: string = `${GET_ALL}
local count, origin = #KEYS, incarnation .. micros
local reply = {}
if string.sub(ARGV[1], 1, 1) == 'w' then reply = getAll(count) else
  for i = 1, count do
    local envelope = ask('GETRANGE', KEYS[i], '0', '${ENVELOPE_LENGTH - 1}')
    reply[i] = envelope ~= '' and envelope or ask('GET', KEYS[i])
  end
end
local first = 1
while reply[first] do first = first + 1 end
if first <= count and #ARGV[1] > 1 then${SET}
  local durable, ttl, start, data = string.match(ARGV[1], '^.(.)(%d+) (%S+) (.*)$')
  local record = (durable == 'd' or not unknown) and start .. origin .. data
  for i = first, record and count or 0 do
    if not reply[i] then
      if not set(KEYS[i], record, ttl) then break end
      reply[i] = record
    end
  end
end
reply[count + 1] = origin
return reply
`;

/**
 * Ends a script that swaps the first `count` keys. A key after those is a group. The reply is the origin and
 * 1 if the group is unwatched, then each refusal followed by the place of its name.
 */
const DELETE_AND_REPLY = `
if acrossSlots then
  for _, key in ipairs(deletes) do redis.call('DEL', key) end
elseif #deletes > 0 then redis.call('DEL', unpack(deletes)) end
local unwatched = #KEYS > count and redis.call('EXISTS', KEYS[count + 1]) == 0
reply[1] = incarnation .. micros .. (unwatched and '1' or '0')
return reply`;

/**
 * Unguarded deletes, as invalidations make them. One character tells, so a large value costs no more than a
 * small one. ARGV[1]: the number of names.
 */
export const DROP: string = `${ASK}
local count, reply, deletes, try = tonumber(ARGV[1]), { '' }, {}, redis.pcall
for i = 1, count do
  local key = KEYS[i]
  local flag = try('GETRANGE', key, '1', '1')
  local stored = flag ~= 'u' and flag ~= '' and ask('GET', key)
  if stored and string.sub(stored, 2, 2) == 'g' and string.find(stored, '${LUA_RECORD}') then
    reply[#reply + 1], reply[#reply + 2] = '${Refusal.found}' .. i, stored
  else deletes[#deletes + 1] = key end
end${DELETE_AND_REPLY}
`;

/**
 * ARGV: the token; b (blind) if a swap is unguarded, else -; a digit for each name; then for each name that many
 * of its data, its mode and its expected stamp. What is left out is as for the name before.
 * A mode is '' to delete, else g or u, then d (durable) or -, then p (the data is padded with room for the
 * envelope) or -, then the lifetime.
 */
export const SWAP: string = `${GET_ALL}${SET}
local sub, byte, find = string.sub, string.byte, string.find
local token, blind, count = ARGV[1], ARGV[2] == 'b', #ARGV[3]

-- One MGET is cheapest where the sender has seen the records. Others may be large, and their envelope will do.
local heads = blind and {} or getAll(count)
for i = 1, blind and count or 0 do
  local head = ask('GETRANGE', KEYS[i], '0', '${ENVELOPE_LENGTH}')
  heads[i] = head ~= '' and head or ask('GET', KEYS[i])
end

local function matches(head, expected, writes)
  if not head then return expected == '${UNGUARDED}' or expected == '${ABSENT}' end
  if expected == '${UNREADABLE}' then return not find(head, '${LUA_RECORD}') end
  if expected == '${UNGUARDED}' then
    -- A request that was sent twice must not write over itself.
    local kept = sub(head, 2, 2) == 'g' or (writes and sub(head, ${TOKEN_AT + 1}, ${INCARNATION_AT}) == token)
    return not (kept and find(head, '${LUA_RECORD}'))
  end
  local stamp = sub(head, 1, ${ENVELOPE_LENGTH})
  local writer = sub(head, ${INCARNATION_AT + 1}, ${INCARNATION_AT + INCARNATION_LENGTH})
  if not trusting and (unknown or writer ~= incarnation) then stamp = stamp .. incarnation end
  return expected == stamp and #head > ${ENVELOPE_LENGTH}
end

local lastEnvelope, lastData, record
local function write(key, envelope, data, padded, ttl)
  if padded then return set(key, data, ttl) and redis.call('SETRANGE', key, '0', envelope) end
  if data ~= lastData or envelope ~= lastEnvelope then lastEnvelope, lastData, record = envelope, data, envelope .. data end
  return set(key, record, ttl)
end

local reply, deletes, crowdedOut, at = { '' }, {}, {}, 3
local data, mode, expected, guard, envelope, durable, padded, ttl, lastHead, matched
for i = 1, count do
  local head, given = heads[i], byte(ARGV[3], i) - 48
  if given > 0 then data = ARGV[at + 1] end
  if given > 1 then
    mode = ARGV[at + 2]
    local flag, durability, padding = byte(mode, 1, 3)
    if flag and flag ~= guard then guard, envelope = flag, '1' .. sub(mode, 1, 1) .. token .. incarnation .. micros end
    durable, padded, ttl = durability == ${'d'.charCodeAt(0)}, padding == ${'p'.charCodeAt(0)}, sub(mode, 4)
  end
  if given > 2 then expected = ARGV[at + 3] end
  at = at + given
  -- The leases of one batch are identical records, so a run of fills needs one comparison.
  if given > 2 or head ~= lastHead or blind then lastHead, matched = head, matches(head, expected, mode ~= '') end

  if not matched then
    reply[#reply + 1] = (head and '${Refusal.found}' or '${Refusal.absent}') .. i
    if head then reply[#reply + 1] = blind and ask('GET', KEYS[i]) or head end
  elseif mode == '' then
    if head then deletes[#deletes + 1] = KEYS[i] end
  elseif unknown and not durable then reply[#reply + 1] = '${Refusal.infoDenied}' .. i
  elseif not write(KEYS[i], envelope, data, padded, ttl) then
    if head then crowdedOut[#crowdedOut + 1] = { i, envelope, data, padded, ttl }
    else reply[#reply + 1] = '${Refusal.full}' .. i end
  end
end
-- A write command that changes nothing makes a full server accept replacements, so they follow the new records.
-- DEL would not do: while its slot moves, a key that is gone cannot be written.
for place = 1, #crowdedOut do
  local i = crowdedOut[place][1]
  ask('HDEL', KEYS[i], '')
  if not write(KEYS[i], unpack(crowdedOut[place], 2)) then reply[#reply + 1] = '${Refusal.full}' .. i end
end${DELETE_AND_REPLY}
`;
