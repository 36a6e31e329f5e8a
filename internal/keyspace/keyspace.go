// Package keyspace divides a store's keys among clusters and, within one,
// among subsystems. The prefixes are part of the stored format.
package keyspace

// An Area is the share of one subsystem.
type Area byte

// Areas of the data table.
const (
	Bloom       Area = 'b'
	Collections Area = 'c'
	Indexes     Area = 'i'
	// IndexStatus says which indexes are complete.
	IndexStatus Area = 'x'
	Directory   Area = 'd'
	Fences      Area = 'f'
	States      Area = 's'
	Reminders   Area = 'r'
	// Timetable orders reminders by the time of their next attempt.
	Timetable Area = 't'
	// Health is read and deleted from, and holds no record.
	Health Area = 'h'
)

// Areas of the control table.
const (
	Authority  Area = 'a'
	Membership Area = 'm'
)

// Prefix starts every key of the area in the named cluster. Names hold no NUL,
// so no prefix starts another.
func (a Area) Prefix(cluster string) string { return cluster + "\x00" + string(rune(a)) }
