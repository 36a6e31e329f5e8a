package directory

import "github.com/granary/granary/internal/ident"

// A request is one message between directories. It has exactly one of its
// optional parts. The receiver catches up with View before it acts.
type request struct {
	View uint64

	Batch *batch
	Watch *watch
	Fetch *fetch
	Ack   *ack
	Scan  *scan
	More  *more
}

// A batch is operations on entries that the receiver owns in the request's view.
type batch struct {
	// Number ascends from one silo to another, which exposes a late batch.
	Number uint64
	Ops    []op
}

// A watch is answered once the receiver's view or locks have changed since Epoch.
type watch struct{ Epoch uint64 }

// A fetch asks for a piece of the offer made to the sender in the request's view.
type fetch struct {
	Spans  spans
	Offset int
}

// An ack releases the offer made to the sender in the request's view.
type ack struct{}

// A scan raises the receiver's watermark to the request's view, and asks for a
// report of its confirmed claims in Spans. The reply is the first piece.
type scan struct{ Spans spans }

// A more asks for a later piece of a report.
type more struct {
	Report uint64
	Offset int
}

type reply struct {
	// These answer a batch: one result for each operation, all from one view.
	View    uint64
	Epoch   uint64
	Results []result

	// These are a piece of an offer or a report.
	Records []record
	Last    bool
	Report  uint64
	// Gone says that there is no such offer or report.
	Gone bool
}

type opKind uint8

const (
	opLookup opKind = iota
	opRegister
	opUnregister
)

// An op is an operation on a grain's entry, on behalf of the silo that sends it.
type op struct {
	Kind  opKind
	Grain ident.GrainID
	Seq   uint64
	// From names an entry that a registration may replace, though its host lives.
	From *Token
}

func (o *op) wireBytes() int {
	if o.From == nil {
		return wireBytes(o.Grain)
	}
	return wireBytes(o.Grain) + len(o.From.Silo.String()) + itemOverhead
}

func removal(id ident.GrainID, seq uint64) op { return op{Kind: opUnregister, Grain: id, Seq: seq} }

type result struct {
	// Served is false if the range is locked or is not the receiver's.
	Served bool
	Host   ident.SiloID
	// Direct says that the registration's entry replaced the one in its From.
	Direct bool
}

// A record is an entry in transit.
type record struct {
	Grain ident.GrainID
	Host  ident.SiloID
	Seq   uint64
}

const (
	// pieceBytes is the size at which a batch or a piece is cut.
	pieceBytes = 1 << 20
	// itemOverhead covers the field names and numbers of an op or a record.
	itemOverhead = 64
)

func wireBytes(id ident.GrainID) int { return len(id.Type) + len(id.Key) + itemOverhead }

// pieceOf returns the piece of records that begins at offset.
func pieceOf(records []record, offset int) reply {
	if offset < 0 || offset > len(records) {
		return reply{Gone: true}
	}
	end := offset
	for size := 0; end < len(records) && size < pieceBytes; end++ {
		size += wireBytes(records[end].Grain) + len(records[end].Host.String())
	}
	return reply{Records: records[offset:end], Last: end == len(records)}
}
