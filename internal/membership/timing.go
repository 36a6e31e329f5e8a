package membership

import "time"

const (
	// leaseLength is how long one heartbeat lets a silo run turns.
	leaseLength = 3 * time.Second
	// beatEvery paces heartbeats, reads of peers' heartbeats, and polls of the log.
	beatEvery = 500 * time.Millisecond
	// stallAfter is how long a heartbeat stands still before it draws attention.
	stallAfter = beatEvery * 3 / 2
	// longestGap is the longest wait between a silo's own heartbeats after
	// which it still trusts what it saw before.
	longestGap = 3 * beatEvery
	// silenceLimit is how long a peer may be silent, in the store or on the
	// network. A saturated Go process can be silent for seconds.
	silenceLimit = 10 * time.Second

	// neighbours is how many of the members that follow it a silo watches.
	neighbours   = 3
	probeEvery   = time.Second
	probeTimeout = silenceLimit / 2
	// firstRetry is the pause after a first failed probe. It is short because a
	// killed process may close its sockets before it lets go of its lock file.
	firstRetry = 10 * time.Millisecond
	// cutAfter is how long probes of a heartbeating peer fail before a member
	// calls a survey, or a joiner that is turned away gives up.
	cutAfter = 2 * time.Second

	// storeTimeout bounds one request to the store: a later reply could not
	// renew a lease.
	storeTimeout = leaseLength
	storeRetry   = 100 * time.Millisecond
)

// outlast returns how long to wait for another machine's lease to run out,
// allowing for a clock there that is slower than ours.
func outlast(lease time.Duration) time.Duration { return lease + lease/10 }

// backoff doubles with each failure after the first, up to one beat.
func backoff(first time.Duration, failures int) time.Duration {
	return min(first<<min(failures-1, 10), beatEvery)
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
