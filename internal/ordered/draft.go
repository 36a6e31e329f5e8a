package ordered

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/granary/granary/store"
)

// A draft is the commit that a group of changes is building. Each change sees
// those before it, and makes all its checks before its first write, so one that is
// refused leaves no trace.
type draft struct {
	list    *List
	header  header
	batch   store.Batch
	version store.Version
	written map[string]int    // the place of each key in batch
	fetched map[string][]byte // the records that the look-up found
	lookup  error             // why the look-up failed
	taken   map[string]string // for the start of a search, the last key that RemoveSum took
}

func (d *draft) plan(ctx context.Context, group []*pending) {
	d.lookup = d.fetch(ctx, group)
	// The changes are concurrent, so any order is right. A search by fingerprint
	// sees only the store, so those go first.
	for _, p := range group {
		if p.Verb == RemoveSum {
			p.refusal = d.apply(ctx, p)
		}
	}
	for _, p := range group {
		if p.Verb != RemoveSum {
			p.refusal = d.apply(ctx, p)
		}
	}
	if f := d.list.filter; f != nil && len(d.batch) > 1 {
		if n, record := f.checkpoint(d.header.next); record != nil {
			d.put(d.list.era.segment(n), record)
		}
	}
}

// fetch reads, in one look-up, every record that the group needs and that may exist.
func (d *draft) fetch(ctx context.Context, group []*pending) (err error) {
	l := d.list
	var keys []string
	for _, p := range group {
		if l.header.check(p.Holds) != nil {
			continue
		}
		if p.Verb == AddKeys && l.filter == nil {
			if l.filter, err = l.loadFilter(ctx); err != nil {
				return err
			}
		}
		switch p.Verb {
		case AddKeys, RemoveKey:
			for _, key := range p.Values {
				if l.filter == nil || l.filter.mayHold(key) {
					keys = append(keys, l.era.member(key))
				}
			}
		case RemoveID, Replace:
			keys = append(keys, l.era.entry(p.ID))
		default:
		}
	}
	records, err := l.activation.Journal().Get(ctx, keys...)
	d.fetched = make(map[string][]byte, len(records))
	for _, r := range records {
		if r.Version != store.Absent {
			d.fetched[r.Key] = r.Value
		}
	}
	return err
}

// get returns the payload that key has in the draft, of at least size bytes, or nil.
func (d *draft) get(key string, size int) ([]byte, error) {
	record, found := d.fetched[key]
	if i, ok := d.written[key]; ok {
		record, found = d.batch[i].Value, d.batch[i].Kind == store.Put
	}
	if !found {
		return nil, nil
	}
	return unseal(record, size)
}

func (d *draft) put(key string, record []byte) {
	d.write(store.Op{Kind: store.Put, Key: key, If: store.Any, Value: record, Version: d.version})
}

func (d *draft) delete(key string) { d.write(store.Op{Kind: store.Delete, Key: key, If: store.Any}) }

// write keeps the last operation on each key, since a batch may have only one.
func (d *draft) write(op store.Op) {
	if i, ok := d.written[op.Key]; ok {
		d.batch[i] = op
		return
	}
	d.written[op.Key] = len(d.batch)
	d.batch = append(d.batch, op)
}

func (d *draft) apply(ctx context.Context, p *pending) error {
	if err := d.header.check(p.Holds); err != nil {
		return err
	}
	if d.lookup != nil {
		return d.lookup
	}
	switch p.Verb {
	case AddKeys:
		return d.addKeys(p)
	case RemoveKey:
		return d.removeKey(p)
	case Append:
		p.result = Result{Changed: len(p.Values), ID: d.header.next}
		for _, value := range p.Values {
			d.put(d.list.era.sum(value, d.append(p.Holds, value)), nil)
		}
		return nil
	case RemoveID, Replace:
		return d.changeEntry(p)
	case RemoveSum:
		return d.removeSum(ctx, p)
	default:
		return fmt.Errorf("a newer Granary asked for change %d, which this one does not know", p.Verb)
	}
}

func (d *draft) append(holds, value string) (id uint64) {
	id = d.header.next
	d.header.next++
	d.header.count++
	d.header.wrote(holds, id)
	d.putEntry(id, value)
	return id
}

func (d *draft) putEntry(id uint64, value string) {
	d.header.largest = max(d.header.largest, uint64(len(value)))
	d.put(d.list.era.entry(id), seal(value))
}

// remove deletes an entry, and the record under which it is found.
func (d *draft) remove(p *pending, id uint64, finder string) {
	d.delete(d.list.era.entry(id))
	d.delete(finder)
	d.header.count--
	p.result.Changed = 1
}

func (d *draft) addKeys(p *pending) error {
	type newKey struct{ key, member string }
	fresh, seen := make([]newKey, 0, 1), map[string]bool{}
	for _, key := range p.Values {
		member := d.list.era.member(key)
		id, err := d.get(member, idBytes)
		if err != nil {
			return err
		}
		if id == nil && !seen[key] {
			fresh, seen[key] = append(fresh, newKey{key, member}), true
		}
	}
	if p.MaxLen > 0 && len(fresh) > 0 && d.header.count+uint64(len(fresh)) > p.MaxLen {
		return fmt.Errorf("%w: a Directory holds at most %d keys; open the same name as a BigDirectory", ErrFull, p.MaxLen)
	}
	for _, k := range fresh {
		id := d.append(p.Holds, k.key)
		d.put(k.member, seal(idText(id)))
		d.list.filter.add(k.key, id)
	}
	p.result.Changed = len(fresh)
	return nil
}

func (d *draft) removeKey(p *pending) error {
	member := d.list.era.member(p.Values[0])
	id, err := d.get(member, idBytes)
	if id != nil {
		d.remove(p, binary.BigEndian.Uint64(id), member)
	}
	return err
}

func (d *draft) changeEntry(p *pending) error {
	e := d.list.era
	old, err := d.get(e.entry(p.ID), SumBytes)
	if old == nil {
		return err
	}
	switch sum := string(old[:SumBytes]); {
	case p.Verb == RemoveID:
		if len(p.Values) == 0 || sum == p.Values[0] {
			d.remove(p, p.ID, e.sum(sum, p.ID))
		}
	case sum == p.Values[1]:
		d.delete(e.sum(sum, p.ID))
		d.put(e.sum(p.Values[0], p.ID), nil)
		d.putEntry(p.ID, p.Values[0])
		if d.header.wrote(p.Holds, p.ID); p.Foreign {
			d.header.wrote("", p.ID)
		}
		p.result.Changed = 1
	}
	return nil
}

func (d *draft) removeSum(ctx context.Context, p *pending) error {
	if p.ID == 0 {
		if p.result.ID = d.header.lastForeign(p.Holds); p.result.ID > 0 {
			return nil
		}
	}
	sum := p.Values[0]
	r, start := store.Prefix(d.list.era.sums(sum), 1), d.list.era.sum(sum, p.ID)
	for key := cmp.Or(d.taken[start], start); ; {
		r.From = key + "\x00"
		records, err := d.list.activation.Journal().Scan(ctx, r)
		if err != nil || len(records) == 0 {
			return err
		}
		key = records[0].Key
		if _, gone := d.written[key]; gone { // to a search from another start
			continue
		}
		if d.taken == nil {
			d.taken = map[string]string{}
		}
		d.taken[start] = key
		d.remove(p, idOf(key), key)
		return nil
	}
}
