import { ABSENT, UNGUARDED } from '../../store/contract.ts';
import {
  ENVELOPE_LENGTH,
  INCARNATION_AT,
  INCARNATION_LENGTH,
  LUA_RECORD,
  TOKEN_AT,
  UNREADABLE,
} from './envelope.ts';

/** What the swap script says of one name. */
export const Outcome = {
  done: 'd',
  /** Not the expected record: there is none. */
  absent: 'a',
  /** Not the expected record, or this request's own. It follows in the reply. */
  found: 'r',
  full: 'f',
  infoDenied: 'i',
} as const;

/** `set` is false if the server is full. It says so only to a script that has not written yet. */
const SET = `
local function set(key, record, ttl)
  local failure = redis.pcall('SET', key, record, 'PX', ttl).err
  if failure and not string.find(failure, 'OOM ', 1, true) then error({ err = failure }) end
  return not failure
end`;

/**
 * ARGV, only to create: the start of the envelope, the data, the lifetime, and 'd' if durable.
 * Replies with what each key holds ('' for another type), then the origin.
 */
export const READ: string = `${SET}
local count, origin = #KEYS, incarnation .. micros
local reply = redis.call('MGET', unpack(KEYS))
local missing = {}
for i = 1, count do
  if not reply[i] then missing[#missing + 1] = KEYS[i] end
end
if #missing > 0 then
  -- MGET passes over keys of other types in silence.
  local otherTypes = redis.call('EXISTS', unpack(missing)) > 0
  local record = ARGV[1] and (not unknown or ARGV[4] == 'd') and ARGV[1] .. origin .. ARGV[2]
  for i = 1, count do
    if not reply[i] then
      if otherTypes and redis.call('EXISTS', KEYS[i]) == 1 then reply[i] = ''
      elseif record and set(KEYS[i], record, ARGV[3]) then reply[i] = record
      else record = false end
    end
  end
end
reply[count + 1] = origin
return reply
`;

/**
 * KEYS: the names, then perhaps a group. ARGV: the token, the number of names, then for each name the
 * expected stamp, the mode and the data. A mode is '' to delete, else g or u, then d (durable) or -, then
 * p (the data is padded with room for the envelope) or -, then the lifetime.
 * Names without arguments are unguarded deletes.
 * Replies with the origin, 1 if the group is unwatched and the outcomes as one string, then what was found.
 */
export const SWAP: string = `${SET}
local sub, find = string.sub, string.find
local token, count, origin = ARGV[1], tonumber(ARGV[2]), incarnation .. micros
local reply, outcomes, creates, replaces, deletes = { '' }, {}, {}, {}, {}

-- One MGET is cheapest where the sender has seen the records. For others only the envelope is read, so that
-- deleting a large value costs no more than a small one.
-- To delete an unguarded record, its flag alone will do.
local blind, deletesOnly = false, not ARGV[3]
for i = 1, count do blind = blind or (ARGV[3 * i] or '${UNGUARDED}') == '${UNGUARDED}' end
local heads = blind and {} or redis.call('MGET', unpack(KEYS, 1, count))
local unseen = not blind and 0 or redis.call('EXISTS', unpack(KEYS, 1, count))
for i = 1, count do
  if unseen == 0 then break end
  local head = deletesOnly and redis.pcall('GETRANGE', KEYS[i], '1', '1')
  if head ~= 'u' then head = redis.pcall('GETRANGE', KEYS[i], '0', '${ENVELOPE_LENGTH}') end
  if head ~= '' then
    if type(head) == 'table' and not find(head.err, 'WRONGTYPE', 1, true) then error(head) end
    heads[i], unseen = type(head) == 'table' and '' or head, unseen - 1
  end
end
if not blind then
  local missing = {}
  for i = 1, count do
    if not heads[i] then missing[#missing + 1] = KEYS[i] end
  end
  if #missing > 0 then unseen = redis.call('EXISTS', unpack(missing)) end
end
-- What is left holds an empty string or another type.
for i = 1, unseen > 0 and count or 0 do
  if not heads[i] and redis.call('EXISTS', KEYS[i]) == 1 then heads[i] = '' end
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

-- The leases of one batch are identical records, so a run of fills needs one comparison.
local lastHead, lastExpected, matched
for i = 1, count do
  local head, expected, mode = heads[i], ARGV[3 * i] or '${UNGUARDED}', ARGV[3 * i + 1] or ''
  local outcome = '${Outcome.done}'
  if head ~= lastHead or expected ~= lastExpected or (expected == '${UNGUARDED}' and not deletesOnly) then
    lastHead, lastExpected, matched = head, expected, matches(head, expected, mode ~= '')
  end
  if not matched then
    outcome = head and '${Outcome.found}' or '${Outcome.absent}'
    if head then reply[#reply + 1] = (head == '' or not blind) and head or redis.call('GET', KEYS[i]) end
  elseif mode == '' then
    if head then deletes[#deletes + 1] = KEYS[i] end
  elseif unknown and sub(mode, 2, 2) ~= 'd' then outcome = '${Outcome.infoDenied}'
  elseif head then replaces[#replaces + 1] = i
  else creates[#creates + 1] = i end
  outcomes[i] = outcome
end

local guarded, unguarded = '1g' .. token .. origin, '1u' .. token .. origin
local byte, G, P = string.byte, string.byte('gp', 1, 2)
local function write(i)
  local mode, data = ARGV[3 * i + 1], ARGV[3 * i + 2]
  local guard, _, padding = byte(mode, 1, 3)
  local envelope, ttl = guard == G and guarded or unguarded, sub(mode, 4)
  if padding ~= P then return set(KEYS[i], envelope .. data, ttl) end
  return set(KEYS[i], data, ttl) and redis.call('SETRANGE', KEYS[i], '0', envelope)
end
-- New records go first, while a full server still refuses them. A delete makes it accept a replacement.
for _, i in ipairs(creates) do
  if not write(i) then outcomes[i] = '${Outcome.full}' end
end
for _, i in ipairs(replaces) do
  if not write(i) then
    redis.call('DEL', KEYS[i])
    if not write(i) then outcomes[i] = '${Outcome.full}' end
  end
end
if #deletes > 0 then redis.call('DEL', unpack(deletes)) end

local unwatched = #KEYS > count and redis.call('EXISTS', KEYS[count + 1]) == 0
reply[1] = origin .. (unwatched and '1' or '0') .. table.concat(outcomes)
return reply
`;
