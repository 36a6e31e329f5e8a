package membership

import (
	"slices"

	"github.com/granary/granary/internal/ident"
)

// A report is one member's answer to a survey. It travels in the heartbeat,
// since both sides of a partition can read the store.
type report struct {
	// Survey is the revision of the survey, or zero for no answer.
	Survey uint64
	// Unreached has a bit for each of the survey's Among.
	Unreached []byte
}

func (r report) unreached(i int) bool {
	return i/8 < len(r.Unreached) && r.Unreached[i/8]&(1<<(i%8)) != 0
}

// mendPartition deals with members that heartbeat but cannot be reached. One
// silo cannot tell which side is the larger, so it calls a survey, and judges
// once every live member has answered.
func (d *detector) mendPartition() {
	s := d.roster.Survey
	if s == nil {
		if slices.ContainsFunc(d.peers, func(p *peer) bool { return p.Standing == live && d.cut(p, cutAfter) }) {
			d.propose(change{Judge: d.self.ID}, nil)
		}
		return
	}
	d.out.report = d.answer(s)
	if s.Judge != d.self.ID {
		return
	}
	if !slices.ContainsFunc(d.peers, func(p *peer) bool { return p.Standing == live && p.failures > 0 }) {
		d.propose(change{Verdict: true}, nil) // healed
		return
	}
	reports := make([]*report, len(s.Among))
	for i, id := range s.Among {
		switch p := d.byID[id]; {
		case id == d.self.ID:
			reports[i] = &d.out.report
		case p == nil || p.Standing != live:
			continue
		case d.now.Sub(p.movedAt) > longestGap:
			return // a member that has died must not count for its side
		default:
			reports[i] = &p.report
		}
		if reports[i].Survey != s.Revision {
			return
		}
	}
	ids := losers(s.Among, reports)
	d.propose(change{Verdict: true, Bar: ids[:min(len(ids), d.mostBars)]}, nil)
}

// answer returns this silo's report, or none while some peer is neither
// freshly reached nor unreached for the whole silence limit.
func (d *detector) answer(s *survey) report {
	if !d.lasted(d.surveySince, probeTimeout) {
		return report{}
	}
	r := report{Survey: s.Revision, Unreached: make([]byte, (len(s.Among)+7)/8)}
	for i, id := range s.Among {
		switch p := d.byID[id]; {
		case p == nil || p.Standing != live:
		case p.failures == 0 && d.now.Sub(p.reachedAt) <= probeTimeout+probeEvery:
		case p.failures > 0 && d.lasted(p.failingSince, silenceLimit):
			r.Unreached[i/8] |= 1 << (i % 8)
		default:
			return report{}
		}
	}
	return r
}

// losers returns members without whom the rest all reach each other, both
// ways. Those with a nil report are already out.
//
// It keeps removing whoever has the most broken links, the highest ID first
// among equals. Across a partition that is always a member of the smaller side,
// which only gets smaller.
func losers(among []ident.SiloID, reports []*report) []ident.SiloID {
	broken := func(i, j int) bool {
		return i != j && reports[i] != nil && reports[j] != nil && (reports[i].unreached(j) || reports[j].unreached(i))
	}
	links := make([]int, len(among))
	for i := range among {
		for j := range among {
			if broken(i, j) {
				links[i]++
			}
		}
	}
	var ids []ident.SiloID
	for {
		worst := 0
		for i := range links {
			if links[i] >= links[worst] {
				worst = i
			}
		}
		if links[worst] <= 0 {
			return ids
		}
		ids, links[worst] = append(ids, among[worst]), 0
		for j := range links {
			if broken(worst, j) {
				links[j]--
			}
		}
	}
}
