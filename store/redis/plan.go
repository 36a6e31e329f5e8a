package redis

import "github.com/granary/granary/store"

// A plan is a group in the form that commitSource takes.
type plan struct {
	steps, versions []byte
	checked, writes []any
	records         []byte // one allocation for all that writes holds
	// grows says that the commit may leave the server holding more than before.
	grows bool
}

func newPlan(g store.Group) *plan {
	ops, bytes := len(g.Guards), 0
	for _, batch := range g.Batches {
		ops += len(batch)
		for i := range batch {
			if batch[i].Kind == store.Put {
				bytes += versionBytes + len(batch[i].Value)
			}
		}
	}
	p := &plan{
		steps:    make([]byte, 0, 2*ops+len(g.Batches)+1),
		versions: make([]byte, 0, ops*versionBytes),
		checked:  make([]any, 0, ops),
		writes:   make([]any, 0, 2*ops),
		records:  make([]byte, 0, bytes),
	}
	p.add(g.Guards)
	for _, batch := range g.Batches {
		p.add(batch)
	}
	return p
}

func (p *plan) add(batch store.Batch) {
	for i := range batch {
		if op := &batch[i]; op.If != store.Any {
			p.steps = append(p.steps, stepCondition)
			p.versions = appendVersion(p.versions, op.If)
			p.checked = append(p.checked, &op.Key)
		}
	}
	for i := range batch {
		switch op := &batch[i]; op.Kind {
		case store.Put:
			p.put(op)
		case store.Delete:
			p.steps = append(p.steps, stepDelete)
			p.writes = append(p.writes, &op.Key)
		case store.Check:
		}
	}
	p.steps = append(p.steps, stepEnd)
}

func (p *plan) put(op *store.Op) {
	step := byte(stepUpdate)
	if op.If == store.Absent || op.If == store.Any {
		step = stepInsert
	}
	start := len(p.records)
	p.records = appendRecord(p.records, op)
	p.steps = append(p.steps, step)
	p.writes = append(p.writes, &op.Key, p.records[start:])
	p.grows = p.grows || step == stepInsert || len(op.Value) > 0
}

// args holds keys as pointers, which the driver follows and which need no allocation.
func (p *plan) args(mark string) []any {
	args := append(make([]any, 0, 3+len(p.checked)+len(p.writes)), mark, p.steps, p.versions)
	return append(append(args, p.checked...), p.writes...)
}
