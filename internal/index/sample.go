package index

import "context"

// sampledStates is how many records a silo compares with each index as it starts.
const sampledStates = 64

// sample logs each complete index whose function no longer gives the entries that
// are stored. It mends nothing: silos with the old function may still be writing,
// and only a new version tells the two apart.
func (k *Keeper) sample(ctx context.Context) {
	for _, indexes := range k.Types {
		for _, x := range indexes {
			if grain, found := k.findOutdated(ctx, x); found {
				k.Logger.Error("the function of an index gives other values than it did, so queries miss grains; give the index a new IndexVersion",
					"type", x.GrainType, "index", x.Name, "grain", grain)
			}
		}
	}
}

// findOutdated counts a record only if the index was complete before and after.
func (k *Keeper) findOutdated(ctx context.Context, x *Hosted) (grain string, found bool) {
	token := k.completeToken(ctx, x)
	if token == 0 {
		return "", false
	}
	f := filler{keeper: k, index: x, walk: k.Journal.Walk(x.GrainType)}
	states, _, err := f.walk.Read(ctx, "", sampledStates)
	if err != nil {
		return "", false
	}
	for i := range states {
		if states[i].Name != x.State {
			continue
		}
		if r, err := f.remake(&states[i]); err == nil && r.outdated(x) {
			return r.Grain.String(), k.completeToken(ctx, x) == token
		}
	}
	return "", false
}

// completeToken returns 0 unless the index is known to be complete, in this silo's shape.
func (k *Keeper) completeToken(ctx context.Context, x *Hosted) uint64 {
	s, err := readStatus(ctx, k.Journal, x.GrainType)
	if err != nil {
		return 0
	}
	if p := s.indexes[x.Mark()]; p.Complete && p.Shape == x.Upgrades.Shape() {
		return p.Token
	}
	return 0
}
