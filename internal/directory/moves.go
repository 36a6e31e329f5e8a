package directory

import "sync"

// perform carries out a move and tells the steward how it ended.
func (d *Directory) perform(m *move) {
	var sealed []record
	switch m.kind {
	case moveFetch:
		donor := d.epoch.Load().links[m.peer]
		if donor == nil || !d.fetch(m, donor) {
			d.step(func(s *steward) []*move { return s.fail(m) })
			return
		}
		// The ranges open first: only the donor waits for this.
		defer donor.insist(request{View: m.view.Number, Ack: &ack{}})
	case moveRecover:
		d.recover(m)
	case moveSeal:
		sealed = d.extract(m.spans)
	case moveDiscard:
		d.extract(m.spans)
	}
	d.step(func(s *steward) []*move { return s.finish(m, sealed) })
}

// fetch copies the donor's offer, and reports whether all of it arrived.
func (d *Directory) fetch(m *move, donor *link) bool {
	for offset := 0; ; {
		piece, ok := donor.insist(request{View: m.view.Number, Fetch: &fetch{m.spans, offset}})
		if !ok || piece.Gone {
			return false
		}
		d.install(piece.Records, m.spans)
		if piece.Last {
			return true
		}
		offset += len(piece.Records)
	}
}

// recover rebuilds ranges from the claims of every member of the move's view
// that has not died. Later members need no asking: their first request makes
// any owner catch up past this view.
func (d *Directory) recover(m *move) {
	d.log.Debug("recovering directory ranges", "view", m.view.Number, "ranges", len(m.spans))
	d.extract(m.spans)
	links := d.epoch.Load().links
	var hosts sync.WaitGroup
	for _, member := range m.view.Members {
		if host := links[member.ID]; host != nil {
			hosts.Go(func() { d.collect(m, host) })
		}
	}
	hosts.Wait()
}

// collect installs one whole report of a host, unless the host dies.
func (d *Directory) collect(m *move, host *link) {
	begin := request{View: m.view.Number, Scan: &scan{m.spans}}
	for next, offset := begin, 0; ; {
		piece, ok := host.insist(next)
		d.install(piece.Records, m.spans)
		switch {
		case !ok || piece.Last:
			return
		case piece.Gone:
			next, offset = begin, 0
		default:
			offset += len(piece.Records)
			next = request{View: m.view.Number, More: &more{piece.Report, offset}}
		}
	}
}
