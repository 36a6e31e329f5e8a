package redis

import goredis "github.com/redis/go-redis/v9"

// Redis runs a script alone and logs its writes as one transaction, but undoes
// nothing if it fails half way. So whatever can fail must fail before the first
// write. A script that declares flags is admitted or refused whole when memory
// is full, and openScript checks permissions and the types of the keys.
//
// No script declares no-writes, so that a server that has become a replica
// refuses reads too, instead of answering from the past.
const (
	unlessFull   = "#!lua flags=no-cluster\n"
	evenWhenFull = "#!lua flags=no-cluster,allow-oom\n"
)

var (
	openScript           = goredis.NewScript(evenWhenFull + openSource)
	getScript            = goredis.NewScript(evenWhenFull + prelude + getSource)
	scanScript           = goredis.NewScript(evenWhenFull + prelude + scanSource)
	commitScript         = goredis.NewScript(unlessFull + prelude + commitSource)
	commitWhenFullScript = goredis.NewScript(evenWhenFull + prelude + commitSource)
)

// KEYS are the mark, then each table's hash and sorted set. ARGV are the mark
// for a new store, or nothing if none may be made, and our format.
const openSource = `
local mark = redis.call('GET', KEYS[1])
if mark and string.match(mark, '^%d+') ~= ARGV[2] then return mark end
if not mark and ARGV[1] == '' then return false end

for i = 2, #KEYS do
	local kind, commands = 'hash', {'HMGET', 'HSET', 'HDEL'}
	if i % 2 == 1 then kind, commands = 'zset', {'ZRANGE', 'ZADD', 'ZREM'} end
	local found = redis.call('TYPE', KEYS[i]).ok
	if found ~= 'none' and not (mark and found == kind) then
		return redis.error_reply('ERR the key ' .. KEYS[i] .. ' is not part of a whole Granary store; remove it, or use another database')
	end
	for _, command in ipairs(commands) do
		if not redis.acl_check_cmd(command, KEYS[i], '0', '0') then
			return redis.error_reply('NOPERM the user may not run ' .. command .. ' on ' .. KEYS[i])
		end
	end
end
if mark then return mark end
redis.call('SET', KEYS[1], ARGV[1])
return ARGV[1]
`

// The scripts of a table get its keys as KEYS, and the mark as ARGV[1].
const prelude = `
if redis.call('GET', KEYS[1]) ~= ARGV[1] then
	return redis.error_reply('ERR the store that was opened is gone: the server has lost or replaced its data; restore that, or restart every silo')
end
local records, order = KEYS[2], KEYS[3]
-- unpack fails near 8,000 values. The step is even, to keep pairs together.
local step = 2000

local function fetch(keys, first, last)
	if first > last then return {} end
	local found = redis.call('HMGET', records, unpack(keys, first, math.min(first + step - 1, last)))
	for from = first + step, last, step do
		for i, record in ipairs(redis.call('HMGET', records, unpack(keys, from, math.min(from + step - 1, last)))) do
			found[from - first + i] = record
		end
	end
	return found
end
`

// The other ARGV are the budget, and the keys. Records are fetched eight at a time,
// which saves most of the cost of a command each, and holds few past the budget.
const getSource = `
local budget, found, n = tonumber(ARGV[2]), {}, 0
for from = 3, #ARGV, 8 do
	local part = fetch(ARGV, from, math.min(from + 7, #ARGV))
	for i = 1, #part do
		n = n + 1
		found[n] = part[i]
		if part[i] then budget = budget - (#part[i] - 8) end
		if budget <= 0 then return found end
	end
end
return found
`

// The other ARGV are the two ends as ZRANGE takes them, the limit, the budget, and
// REV or nothing. Records are fetched singly, since any one may spend the budget.
const scanSource = `
local start, limit, budget = ARGV[2], tonumber(ARGV[4]), tonumber(ARGV[5])
local keys, found, n = {}, {}, 0
while n < limit do
	local want = math.min(limit - n, 256)
	local part = redis.call('ZRANGE', order, start, ARGV[3], 'BYLEX', 'LIMIT', 0, want, unpack(ARGV, 6))
	for _, key in ipairs(part) do
		local record = redis.call('HMGET', records, key)[1]
		n = n + 1
		keys[n], found[n] = key, record
		if not record then return {keys, found} end
		budget = budget - #key - (#record - 8)
		if budget <= 0 then return {keys, found} end
	end
	if #part < want then break end
	start = '(' .. keys[n]
end
return {keys, found}
`

// The steps of a commit's plan. Each batch has its conditions, then its writes,
// then stepEnd. The guards come first, as a batch of their own.
const (
	stepCondition = 'c' // takes the next version and the next key to check
	stepInsert    = 'i' // takes a key that may be new, and a record
	stepUpdate    = 'u' // takes a key that exists, and a record
	stepDelete    = 'd' // takes a key
	stepEnd       = ';'
)

// The other ARGV are the plan, the versions of its conditions, the keys of its
// conditions, and what its writes take. The reply lists the batches that failed,
// where the guards are 0. No key that is written appears twice in a group, so
// all can be read first, and each kind of write is one command.
const commitSource = `
local ARGV, byte, sub = ARGV, string.byte, string.sub
local CONDITION, INSERT, DELETE, END = byte('cid;', 1, 4)
local plan, versions = ARGV[2], ARGV[3]
local conditions = #versions / 8
local found = fetch(ARGV, 4, 3 + conditions)

local failed, puts, inserts, deletes = {}, {}, {}, {}
local nPuts, nInserts, nDeletes = 0, 0, 0
local batch, holds, checked, arg = 0, true, 0, 4 + conditions
for i = 1, #plan do
	local kind = byte(plan, i)
	if kind == CONDITION then
		checked = checked + 1
		holds = holds and sub(found[checked] or '\0\0\0\0\0\0\0\0', 1, 8) == sub(versions, checked * 8 - 7, checked * 8)
	elseif kind == END then
		if not holds then
			if batch == 0 then return {0} end
			failed[#failed + 1] = batch
		end
		batch, holds = batch + 1, true
	elseif kind == DELETE then
		if holds then
			nDeletes = nDeletes + 1
			deletes[nDeletes] = ARGV[arg]
		end
		arg = arg + 1
	else
		if holds then
			nPuts = nPuts + 2
			puts[nPuts - 1] = ARGV[arg]
			puts[nPuts] = ARGV[arg + 1]
			if kind == INSERT then
				nInserts = nInserts + 2
				inserts[nInserts - 1] = '0'
				inserts[nInserts] = ARGV[arg]
			end
		end
		arg = arg + 2
	end
end

local function write(command, key, args, n)
	for from = 1, n, step do
		redis.call(command, key, unpack(args, from, math.min(from + step - 1, n)))
	end
end
write('ZREM', order, deletes, nDeletes)
write('HDEL', records, deletes, nDeletes)
write('ZADD', order, inserts, nInserts)
write('HSET', records, puts, nPuts)
return failed
`
