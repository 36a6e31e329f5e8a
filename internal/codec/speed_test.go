package codec_test

import (
	"testing"
	"time"
)

type deposit struct {
	Cents int64
	Note  string
	When  time.Time
	To    accountRef
}

type order struct {
	Customer string
	Items    []item
}

func TestAllocations(t *testing.T) {
	flat, deposits, orders := plan[item](t), plan[deposit](t), plan[order](t)
	items, buffer, now := make([]item, 20), make([]byte, 0, 4096), time.Now()
	oneItem, oneOrder := encoded(t, item{Count: 1}), encoded(t, order{Items: items})
	for name, c := range map[string]struct {
		want float64
		run  func() error
	}{
		"detach flat": {0, func() error { _, err := flat.Detach(&item{SKU: "a"}, callee); return err }},
		"detach time and ref": {0, func() error {
			_, err := deposits.Detach(&deposit{When: now, To: account("a", caller)}, callee)
			return err
		}},
		"detach slice":  {1, func() error { _, err := orders.Detach(&order{Items: items}, callee); return err }},
		"snapshot":      {1, func() error { _, err := orders.Snapshot(&order{Items: items}); return err }},
		"append":        {0, func() error { _, err := orders.Append(buffer, &order{Items: items}); return err }},
		"append stored": {0, func() error { _, _, err := orders.AppendStored(buffer, &order{Items: items}, nil); return err }},
		"decode flat":   {0, func() error { return flat.Decode(oneItem, new(item), callee) }},
		"decode stored": {1, func() error { _, err := orders.DecodeStored(oneOrder, new(order), callee); return err }},
	} {
		if got := testing.AllocsPerRun(50, func() { check(t, c.run()) }); got != c.want {
			t.Errorf("%s: %v allocations, want %v", name, got, c.want)
		}
	}
}

func BenchmarkDetachFlat(b *testing.B) {
	p := plan[item](b)
	for b.Loop() {
		_, _ = p.Detach(&item{SKU: "a"}, callee)
	}
}

func BenchmarkDetachSlice(b *testing.B) {
	p, items := plan[order](b), make([]item, 20)
	for b.Loop() {
		_, _ = p.Detach(&order{Items: items}, callee)
	}
}

func BenchmarkAppendDecode(b *testing.B) {
	p, v := plan[order](b), order{"ada", make([]item, 35)}
	var buffer []byte
	for b.Loop() {
		buffer, _ = p.Append(buffer[:0], &v)
		_ = p.Decode(buffer, new(order), callee)
	}
	b.SetBytes(int64(len(buffer)))
}
