package ops

import (
	"encoding/json"
	"time"
)

// A StoredType is a grain type that has states, indexes or reminders in the store.
type StoredType struct {
	Name string `json:"name"`
	// States names those that its first grains have, and those that are indexed.
	States []string `json:"states"`
	// Sampled is set if it has more records than were read, which may hold other states.
	Sampled bool          `json:"sampled,omitempty"`
	Indexes []StoredIndex `json:"indexes"`
	// HasReminders is set if any of its grains has one.
	HasReminders bool `json:"hasReminders"`
}

// A StoredIndex is an index that a silo has begun to fill.
type StoredIndex struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Kind is that of its values: string, bool, time, int64, float32 and so on.
	Kind    string `json:"kind"`
	Unique  bool   `json:"unique"`
	Multi   bool   `json:"multi"`
	Version int    `json:"version"`
	// Complete is set if it can be queried. If not, Obstacle may say why.
	Complete bool   `json:"complete"`
	Obstacle string `json:"obstacle,omitempty"`
}

// A State is one named state of one grain. It has a Value, is Omitted, or has an Error.
type State struct {
	Key   Key    `json:"key"`
	State string `json:"state"`
	// Bytes is the size of the stored payload.
	Bytes int `json:"bytes"`
	// Shape counts the upgrades that the state's type had when it was written.
	Shape uint8 `json:"shape,omitempty"`
	// Value may hold integers past 2^53, which JavaScript's JSON.parse rounds.
	Value json.RawMessage `json:"value,omitempty"`
	// Omitted is set in a listing for a large value, which [API.GrainStates] shows.
	Omitted bool `json:"omitted,omitempty"`
	// Error says why the record cannot be read.
	Error string `json:"error,omitempty"`
}

// An Item is one element of a collection, which has a Value, or of a directory,
// which has a Key.
type Item struct {
	ID    uint64          `json:"id"`
	Key   *Key            `json:"key,omitempty"`
	Value json.RawMessage `json:"value,omitempty"`
}

// A Query selects grains by an index: those whose value is Equal, or else those
// with From <= value < Before. A nil bound is open. Values are written as text:
// a string like a [Key], a time in RFC 3339 or as a date.
type Query struct {
	Type, Index         string
	Equal, From, Before *string
}

// A Match is a grain that a [Query] found, with the indexed value as text.
type Match struct {
	Key   Key    `json:"key"`
	Value string `json:"value"`
}

// A ReminderScope selects all reminders, those of a Type, or those of one grain.
type ReminderScope struct {
	Type string
	Key  *Key
}

// A Reminder is one that is set.
type Reminder struct {
	Type string `json:"type"`
	Key  Key    `json:"key"`
	// Name is exact bytes too, and has a key's text form.
	Name     Key    `json:"name"`
	Schedule string `json:"schedule"`
	// Due is the time of the next tick. It is in the past while that runs or fails.
	Due      time.Time `json:"due,omitzero"`
	Failures int       `json:"failures"`
	RetryAt  time.Time `json:"retryAt,omitzero"`
	// LastError is the last failure's text, or why the record cannot be read.
	LastError string `json:"lastError,omitempty"`
}
