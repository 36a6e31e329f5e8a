package ops

import (
	"time"

	"github.com/granary/granary"
)

// Seconds is a duration as JSON shows it.
type Seconds float64

// Duration converts s.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

func seconds(d time.Duration) Seconds { return Seconds(d.Seconds()) }

// An Unanswered is a silo whose part is missing from a result.
type Unanswered struct {
	Silo  granary.SiloID `json:"silo"`
	Error string         `json:"error"`
}

// Status is the cluster's view, with what each member says of itself.
type Status struct {
	Cluster string `json:"cluster"`
	View    uint64 `json:"view"`
	// ViewError says why the store could not be read. The view is then the last known.
	ViewError string       `json:"viewError,omitempty"`
	Silos     []SiloStatus `json:"silos"`
}

// A SiloStatus describes one member.
type SiloStatus struct {
	ID       granary.SiloID    `json:"id"`
	Address  string            `json:"address"`
	Labels   map[string]string `json:"labels"`
	Draining bool              `json:"draining"`
	// Types are the hosted grain types, sorted.
	Types []string `json:"types"`
	// SoleHostOf are those that no other silo takes, so that a drain makes them unavailable.
	SoleHostOf []string `json:"soleHostOf"`
	// Ranges are its parts of the directory's ring, and Share is their sum.
	Ranges []RingRange `json:"ranges"`
	Share  float64     `json:"share"`

	// Error says why the silo did not answer. The fields below are then zero.
	Error string `json:"error,omitempty"`
	// Ready says that every check is OK.
	Ready             bool           `json:"ready"`
	Checks            []HealthCheck  `json:"checks"`
	Uptime            Seconds        `json:"uptimeSeconds"`
	Activations       int            `json:"activations"`
	ActivationsByType map[string]int `json:"activationsByType"`
	WaitingCalls      int            `json:"waitingCalls"`
	Deadlocks         int64          `json:"deadlocks"`
	// HeapBytes is the process's live heap as of its last collection, or its whole heap
	// before the first. MemoryUsed is the live heap as a share of the size at which
	// grains are shed, or 0 without a limit.
	HeapBytes  uint64  `json:"heapBytes"`
	MemoryUsed float64 `json:"memoryUsed"`
	Goroutines int     `json:"goroutines"`
}

// A RingRange is an arc of the ring, whose whole runs from 0 to 1.
type RingRange struct {
	From float64 `json:"from"`
	To   float64 `json:"to"`
}

// A HealthCheck is one condition of a silo's readiness.
type HealthCheck struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Reason string `json:"reason,omitempty"`
}

// Activity is what the cluster did between two readings.
type Activity struct {
	// Interval is the longest that any silo was measured for, or 0 if none was.
	Interval Seconds `json:"intervalSeconds"`
	Total    Rates   `json:"total"`
	// Types, Methods and Hottest are each sorted, busiest first.
	Types      []TypeActivity   `json:"types"`
	Methods    []MethodActivity `json:"methods"`
	Hottest    []HotGrain       `json:"hottest"`
	Silos      []SiloActivity   `json:"silos"`
	Unanswered []Unanswered     `json:"unanswered"`
}

// Rates describe the calls that ended in an interval.
type Rates struct {
	Calls           uint64  `json:"calls"`
	Errors          uint64  `json:"errors"`
	CallsPerSecond  float64 `json:"callsPerSecond"`
	ErrorsPerSecond float64 `json:"errorsPerSecond"`
	// The quantiles are estimates, and 0 if no call was timed.
	P50 Seconds `json:"p50Seconds"`
	P90 Seconds `json:"p90Seconds"`
	P99 Seconds `json:"p99Seconds"`
}

// A TypeActivity sums the methods of a grain type.
type TypeActivity struct {
	Type string `json:"type"`
	Rates
}

// A MethodActivity sums one method over the silos.
type MethodActivity struct {
	Type   string `json:"type"`
	Method string `json:"method"`
	Rates
}

// A SiloActivity sums the calls that one silo ran.
type SiloActivity struct {
	Silo granary.SiloID `json:"silo"`
	Rates
}

// A HotGrain is one of the most called grains. Its rate is an estimate.
type HotGrain struct {
	Type           string         `json:"type"`
	Key            Key            `json:"key"`
	Silo           granary.SiloID `json:"silo"`
	CallsPerSecond float64        `json:"callsPerSecond"`
	// Mean is its calls' latency, with their wait in line.
	Mean Seconds `json:"meanSeconds"`
}

// A StuckQuery selects open requests.
type StuckQuery struct {
	// OlderThan is how long a request must have been open; 0 means 2 s.
	OlderThan time.Duration
	// Stacks asks for their stacks. Taking those pauses a silo, so a poller leaves
	// this off, and a silo takes them at most once in 5 s however many ask.
	Stacks bool
}

// Stuck lists what is holding grains up.
type Stuck struct {
	// Requests are the oldest, oldest first, and Total counts them all.
	Requests []StuckRequest `json:"requests"`
	Total    int            `json:"total"`
	// Deadlocks are the latest that were broken, newest first.
	Deadlocks  []Deadlock   `json:"deadlocks"`
	Unanswered []Unanswered `json:"unanswered"`
}

// A StuckRequest is a request that has been open for long.
type StuckRequest struct {
	Type string         `json:"type"`
	Key  Key            `json:"key"`
	Silo granary.SiloID `json:"silo"`
	// Queue counts the calls that wait for the grain.
	Queue int `json:"queue"`
	OpenRequest
}

// An OpenRequest is a call, hook or timer tick that has begun and not ended.
type OpenRequest struct {
	Method string `json:"method"`
	// Age is how long it has been open, at least.
	Age Seconds `json:"ageSeconds"`
	// Overdue says that its deadline has passed.
	Overdue bool `json:"overdue"`
	// Running says that it has the turn. Otherwise it waits, as for another grain.
	Running bool `json:"running"`
	// Stack is there on request, unless it began after the silo last took stacks.
	Stack string `json:"stack,omitempty"`
}

// A Deadlock is a cycle of calls that was broken by failing one.
type Deadlock struct {
	At    time.Time      `json:"at"`
	Silo  granary.SiloID `json:"silo"`
	Cycle string         `json:"cycle"`
}

// A GrainQuery selects a page of active grains. Every field is optional.
type GrainQuery struct {
	Type string
	// Silo is an ID or an address.
	Silo   string
	Cursor string
	Limit  int
}

// A GrainPage is a page of active grains, in order of type, key and silo.
type GrainPage struct {
	granary.Page[ActiveGrain]
	Unanswered []Unanswered `json:"unanswered,omitempty"`
}

// An ActiveGrain is a grain on one silo.
type ActiveGrain struct {
	Type string         `json:"type"`
	Key  Key            `json:"key"`
	Silo granary.SiloID `json:"silo"`
	// Phase is "activating", "active" or "deactivating".
	Phase string `json:"phase"`
	// Activations is 1, except for a stateless worker.
	Activations int `json:"activations"`
	// Queue counts the calls that wait, and Open those that have begun.
	Queue int `json:"queue"`
	Open  int `json:"open"`
	// Idle is 0 while it is in use.
	Idle Seconds `json:"idleSeconds"`
}

// A Location says where a grain is and what it is doing.
type Location struct {
	Type   string `json:"type"`
	Key    Key    `json:"key"`
	Active bool   `json:"active"`
	// Hosts has one entry for an active grain, and more for a stateless worker.
	Hosts      []GrainHost  `json:"hosts"`
	Unanswered []Unanswered `json:"unanswered"`
}

// A GrainHost is an active grain with its oldest open requests.
type GrainHost struct {
	ActiveGrain
	Requests []OpenRequest `json:"requests"`
}

// A Deactivation is the outcome of [API.Deactivate].
type Deactivation struct {
	// Silos are where the grain was active: none if it was not.
	Silos []granary.SiloID `json:"silos"`
}

// A Migration is the outcome of [API.Migrate]. From is To if the grain was there already.
type Migration struct {
	From granary.SiloID `json:"from"`
	To   granary.SiloID `json:"to"`
}

// A Deletion is the outcome of [API.Delete].
type Deletion struct {
	// Found says that the store held something of the grain.
	Found bool `json:"found"`
}

// A Drained is the outcome of [API.Drain].
type Drained struct {
	Silo granary.SiloID `json:"silo"`
}

// An Audit compares activations with the directory.
type Audit struct {
	Silos       int `json:"silos"`
	Activations int `json:"activations"`
	Entries     int `json:"entries"`
	// Findings are the faults that a second look confirmed, up to a limit.
	Findings []Finding `json:"findings"`
	// ViewChanged says that silos came or went meanwhile, so entries may have been missed.
	ViewChanged bool `json:"viewChanged"`
	// Unanswered silos leave the audit incomplete.
	Unanswered []Unanswered `json:"unanswered"`
}

// A Finding is one disagreement.
type Finding struct {
	Type    string         `json:"type"`
	Key     Key            `json:"key"`
	Silo    granary.SiloID `json:"silo"`
	Problem string         `json:"problem"`
}
