package transfer

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"time"

	"github.com/granary/granary/internal/ident"
	"github.com/granary/granary/internal/keyspace"
	"github.com/granary/granary/store"
)

// This file is the format of an export, which docs/cli.md describes.

const (
	// magic shows a copy that changed line ends or lost high bits, as PNG's does.
	magic  = "\x89GRANARY\r\n\x1a\n"
	format = 1

	headerFrame  = 'H'
	recordsFrame = 'R'
	endFrame     = 'E'

	// A frame is one commit of an import. It ends once it is this full.
	frameRecords = 2000
	frameBytes   = 1 << 20
	// frameBytesMax leaves room for the largest record after that.
	frameBytesMax = 18 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrBadFile means that a file is not a whole export that this build can read.
var ErrBadFile = errors.New("cannot be imported")

// A Header says where an export came from.
type Header struct {
	Cluster string    `json:"cluster"`
	Time    time.Time `json:"time"`
}

func appendField[T string | []byte](b []byte, field T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(field))), field...)
}

func cutField(b []byte) (field, rest []byte, ok bool) {
	length, n := binary.Uvarint(b)
	if n <= 0 || length > uint64(len(b)-n) {
		return nil, nil, false
	}
	return b[n:][:length], b[n:][length:], true
}

type writer struct {
	to io.Writer
	// sum covers all that was written but the sums, so no frame can be lost or moved.
	sum uint32
	// body holds pending records, which are among the total.
	body    []byte
	pending int
	total   uint64
}

func newWriter(to io.Writer, h Header) (*writer, error) {
	start := append([]byte(magic), format)
	w := &writer{to: to, sum: crc32.Checksum(start, castagnoli)}
	body, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	if _, err := to.Write(start); err != nil {
		return nil, err
	}
	return w, w.frame(headerFrame, body)
}

func (w *writer) frame(kind byte, body []byte) error {
	head := binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(body)))
	w.sum = crc32.Update(crc32.Update(w.sum, castagnoli, head), castagnoli, body)
	for _, part := range [][]byte{head, body, binary.BigEndian.AppendUint32(nil, w.sum)} {
		if _, err := w.to.Write(part); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) add(records []store.Record) error {
	for _, r := range records {
		w.body = appendField(appendField(binary.BigEndian.AppendUint64(w.body, uint64(r.Version)), r.Key), r.Value)
		if len(w.body) > frameBytesMax {
			return fmt.Errorf("the record %s has %d bytes, more than any that Granary writes", ident.Printable(r.Key), len(r.Value))
		}
		if w.pending, w.total = w.pending+1, w.total+1; w.pending == frameRecords || len(w.body) >= frameBytes {
			if err := w.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) flush() error {
	if w.pending == 0 {
		return nil
	}
	err := w.frame(recordsFrame, w.body)
	w.body, w.pending = w.body[:0], 0
	return err
}

func (w *writer) end() error {
	if err := w.flush(); err != nil {
		return err
	}
	return w.frame(endFrame, binary.BigEndian.AppendUint64(nil, w.total))
}

// A Reader reads an export, and passes on nothing whose checksum it has not checked.
type Reader struct {
	Header
	name   string
	from   *bufio.Reader
	offset int64
	sum    uint32
	body   []byte
	total  uint64
	last   string
}

// NewReader reads an export's header. Errors call the export by name.
func NewReader(from io.Reader, name string) (*Reader, error) {
	r := &Reader{name: name, from: bufio.NewReader(from)}
	switch start, err := r.from.Peek(len(magic)); {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, r.unread(err)
	case len(start) == 0:
		return nil, r.bad("it is empty")
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b}):
		return nil, r.bad("it is compressed; pipe it through gunzip")
	case bytes.HasPrefix(start, []byte("SQLite")):
		return nil, r.bad("it is a database; make an export of it with granary export")
	case !bytes.HasPrefix([]byte(magic), start):
		return nil, r.bad("it is not an export of Granary's, or was changed as if it were text")
	}
	start := make([]byte, len(magic)+1)
	if err := r.fill(start); err != nil {
		return nil, err
	}
	if found := start[len(magic)]; found != format {
		return nil, r.bad("it has format %d, and this granary reads format %d", found, format)
	}
	r.sum = crc32.Checksum(start, castagnoli)
	kind, body, err := r.frame()
	if err != nil {
		return nil, err
	}
	if kind != headerFrame || json.Unmarshal(body, &r.Header) != nil || ident.CheckName(r.Cluster) != nil {
		return nil, r.bad("it is damaged: its header cannot be read")
	}
	return r, nil
}

// Verify reads to the end, and so finds any damage.
func (r *Reader) Verify(progress func(Totals)) (done Totals, _ error) {
	for {
		records, err := r.next()
		if err == io.EOF { //nolint:errorlint // next returns it bare
			return done, nil
		} else if err != nil {
			return done, err
		}
		done.add(records)
		progress(done)
	}
}

func (r *Reader) bad(format string, args ...any) error {
	return fmt.Errorf("%s %w: %s", r.name, ErrBadFile, fmt.Sprintf(format, args...))
}

func (r *Reader) unread(err error) error { return fmt.Errorf("reading %s: %w", r.name, err) }

func (r *Reader) fill(b []byte) error {
	n, err := io.ReadFull(r.from, b)
	r.offset += int64(n)
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return r.bad("it is cut short after %d bytes", r.offset)
	case err != nil:
		return r.unread(err)
	}
	return nil
}

// frame returns a body that is valid until the next call.
func (r *Reader) frame() (kind byte, body []byte, err error) {
	var head [5]byte
	at := r.offset
	if err := r.fill(head[:]); err != nil {
		return 0, nil, err
	}
	length := binary.BigEndian.Uint32(head[1:])
	if length > frameBytesMax {
		return 0, nil, r.bad("it is damaged: the frame at byte %d has an impossible length", at)
	}
	r.body = slices.Grow(r.body[:0], int(length)+4)[:length+4]
	if err := r.fill(r.body); err != nil {
		return 0, nil, err
	}
	body = r.body[:length]
	if r.sum = crc32.Update(crc32.Update(r.sum, castagnoli, head[:]), castagnoli, body); r.sum != binary.BigEndian.Uint32(r.body[length:]) {
		return 0, nil, r.bad("it is damaged: the checksum of the frame at byte %d does not match", at)
	}
	return head[0], body, nil
}

// next returns records that are valid until the next call, or io.EOF after a whole export.
func (r *Reader) next() (records []store.Record, _ error) {
	at := r.offset
	kind, body, err := r.frame()
	switch {
	case err != nil:
		return nil, err
	case kind == endFrame && len(body) == 8 && binary.BigEndian.Uint64(body) == r.total:
		if _, err := r.from.Peek(1); err == nil {
			return nil, r.bad("it is damaged: more follows its end at byte %d", r.offset)
		} else if !errors.Is(err, io.EOF) {
			return nil, r.unread(err)
		}
		return nil, io.EOF
	case kind != recordsFrame:
		return nil, r.bad("it is damaged: the frame at byte %d is out of place", at)
	}
	for len(body) > 0 {
		record, rest, ok := cutRecord(body)
		if !ok || record.Key <= r.last || !moves(keyspace.Area(record.Key[0])) || len(records) == frameRecords {
			return nil, r.bad("it is damaged: the frame at byte %d holds a record that no export has", at)
		}
		records, body, r.last, r.total = append(records, record), rest, record.Key, r.total+1
	}
	return records, nil
}

func cutRecord(b []byte) (r store.Record, rest []byte, ok bool) {
	if len(b) < 8 {
		return r, nil, false
	}
	r.Version = store.Version(binary.BigEndian.Uint64(b))
	key, rest, ok := cutField(b[8:])
	if ok {
		r.Key = string(key)
		r.Value, rest, ok = cutField(rest)
	}
	return r, rest, ok && r.Version != store.Absent && r.Version <= math.MaxInt64
}
